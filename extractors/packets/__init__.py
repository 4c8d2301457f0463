"""Frames to packets: one decoder for every engine."""
