"""Settings to classifiers, trained or loaded; then one examination, into a run folder."""
