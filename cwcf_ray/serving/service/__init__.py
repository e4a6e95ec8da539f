"""A policy over HTTP. It keeps nothing between requests."""
