"""A run's folder, local or in a bucket."""
