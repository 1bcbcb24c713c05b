"""Files to model, with a position in every message."""
