"""The networks that are trained: the predictor, and the planners of purchases and rounds."""
