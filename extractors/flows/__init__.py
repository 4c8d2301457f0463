"""Packets to flows. Nothing here does I/O or reads a clock."""
