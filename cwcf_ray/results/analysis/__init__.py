"""What a whole run shows, worked out from its folder alone."""
