"""Points of reference: a linear policy, and models that buy every feature."""
