"""The lifecycle of a run, and the processes that carry it."""
