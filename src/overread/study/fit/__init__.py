"""A grid of settings to trained classifiers."""
