"""The estimator and the sweep functions."""
