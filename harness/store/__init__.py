"""The results directory and history."""
