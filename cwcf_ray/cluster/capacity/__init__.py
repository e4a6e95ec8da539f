"""What a cluster has or could add, and what each trial reserves of it."""
