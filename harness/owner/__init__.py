"""The process that owns a run, and how others reach it and clear up after it."""
