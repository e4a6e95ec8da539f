"""How gates are fitted, calibrated and scored."""
