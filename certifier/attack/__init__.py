"""Tests certificates against edited packets. It reads and writes files, and never sends anything."""
