"""A gating run and a teacher's run, from settings to results."""
