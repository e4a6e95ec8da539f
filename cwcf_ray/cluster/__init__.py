"""What touches Ray: start-up, resources, actors and Tune."""
