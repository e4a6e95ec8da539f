"""From a user's table to checked arrays."""
