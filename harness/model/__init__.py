"""Frozen data and statuses. No I/O."""
