"""A search over the recipes' settings."""
