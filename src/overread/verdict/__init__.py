"""Findings to comparisons, the recommendation and the gate."""
