"""Arrays to numbers with intervals."""
