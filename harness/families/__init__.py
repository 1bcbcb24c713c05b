"""What each phase does when a scenario has no script for it."""
