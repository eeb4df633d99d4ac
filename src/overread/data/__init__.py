"""Files to one table of films and one decoded pixel array."""
