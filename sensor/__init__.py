"""Joins extraction, certification and storage into what users run."""
