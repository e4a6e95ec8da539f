"""Data sets that have a name in place of a file."""
