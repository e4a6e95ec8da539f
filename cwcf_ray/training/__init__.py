"""How policies are learned: shard, replay, the training loop and the recipes."""
