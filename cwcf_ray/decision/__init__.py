"""The decision rule: from a belief to what the user is told."""
