"""What a gating run tells its user: gating.csv, the plots and the report."""
