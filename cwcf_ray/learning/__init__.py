"""Training: shards, replay, learners and the two recipes."""
