"""The one matcher under the oracle, responses, fixtures and calls."""
