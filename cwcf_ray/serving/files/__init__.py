"""A policy on a file of rows: its decisions, and what to order next."""
