"""The decision problem: prices, mistakes, budgets and environments."""
