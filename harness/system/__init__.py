"""This machine: processes, locks and each run's private files."""
