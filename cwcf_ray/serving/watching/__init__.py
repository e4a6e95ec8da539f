"""Drift in a decision log, which needs no labels."""
