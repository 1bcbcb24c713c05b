"""Compose and the Docker engine."""
