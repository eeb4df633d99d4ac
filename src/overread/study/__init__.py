"""A validated spec to jobs, and jobs to a run folder."""
