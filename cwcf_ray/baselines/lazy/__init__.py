"""Baselines whose rows pay only for the features on their own paths down some trees."""
