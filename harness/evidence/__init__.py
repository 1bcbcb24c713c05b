"""Rows from a service's own log."""
