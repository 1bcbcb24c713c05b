"""Writes GitHub workflows and scaffolds, and proves their wiring."""
