"""Stored predictions, edited logits and maps, for a classifier on a film set."""
