"""A run's scores and intervals, its frontier, and the choice of a policy."""
