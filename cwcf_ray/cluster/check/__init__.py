"""`cwcf check`: whether every node can run trials."""
