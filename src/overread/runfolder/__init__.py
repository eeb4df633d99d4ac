"""A run folder: its jobs, its typed results, and their formats."""
