"""Boosted trees, as the baselines fit them."""
