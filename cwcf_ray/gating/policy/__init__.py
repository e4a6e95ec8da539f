"""A gated policy: its teacher, its cheap network, its gate and its file."""
