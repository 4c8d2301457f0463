"""Alembic's folder. A migration is versions/NNNN_name.py with revision "NNNN", and is never edited later."""
