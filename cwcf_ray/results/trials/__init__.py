"""Scoring a trial, and the files that it leaves in a run's folder."""
