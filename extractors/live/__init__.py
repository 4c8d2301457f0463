"""Frames that keep coming: from a network interface, or from a folder of growing captures."""
