"""Presents results."""
