"""Each kind of policy: how it chooses what to buy, and what its file holds."""
