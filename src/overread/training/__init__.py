"""A model and data to weights."""
