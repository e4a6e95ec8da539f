"""Baselines, statistics, the frontier and the report."""
