"""Stored results to figures and HTML."""
