"""Building, cutting and storing networks."""
