"""The profiles: which flows are cut, and which features each gets."""
