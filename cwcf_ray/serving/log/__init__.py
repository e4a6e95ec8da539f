"""Cases on their way into the decision log, and exploration."""
