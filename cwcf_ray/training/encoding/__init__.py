"""Fit how each column becomes a network's inputs."""
