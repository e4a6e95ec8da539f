"""Cases whose values come as they are bought: one at a time, or many at once."""
