"""Packed models on a small GPT-NeoX, run on a CPU without torch."""
