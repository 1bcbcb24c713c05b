"""Receivers that the harness runs."""
