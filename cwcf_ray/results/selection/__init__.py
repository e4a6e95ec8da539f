"""The frontier, and how validation rows choose a policy from it."""
