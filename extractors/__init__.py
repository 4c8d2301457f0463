"""Frames to packets to flows to feature tables."""
