"""Gives a listener its name and port, and reaches a service's."""
