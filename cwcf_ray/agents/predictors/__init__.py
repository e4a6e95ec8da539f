"""From raw values to the outputs of a network or of trees."""
