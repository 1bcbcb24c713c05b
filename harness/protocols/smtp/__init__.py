"""Mail: a boundary that takes it over SMTP, and the checks on what it says."""
