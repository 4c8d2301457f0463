"""Capture files to batches of frames."""
