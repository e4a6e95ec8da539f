"""The user's own search space, searcher and scheduler, fitted to a sweep's trials."""
