"""What is done with the table before the networks train."""
