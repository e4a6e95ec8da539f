"""The decision log's files: their format, and writing and reading them."""
