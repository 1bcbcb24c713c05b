"""Pure judgement of expected, source and actual events."""
