"""The built-in entries of the table of emit targets."""
