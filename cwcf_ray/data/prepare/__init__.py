"""From cells to a dataset: features, labels, splits and checks."""
