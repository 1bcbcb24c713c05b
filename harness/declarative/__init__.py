"""Runs Tests against an Environment."""
