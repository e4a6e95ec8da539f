"""Decision trees in numpy alone: one format and one walk, whichever library grew them."""
