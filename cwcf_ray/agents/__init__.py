"""What decides: encodings, predictors, agents and their file. It needs numpy alone."""
