"""Certification on a Ray cluster. Seeds, anchors and the store stay with the process that asks."""
