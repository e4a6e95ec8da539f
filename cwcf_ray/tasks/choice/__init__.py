"""Choosing among answers that each have their own loss on each row."""
