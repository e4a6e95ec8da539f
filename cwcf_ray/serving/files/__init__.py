"""A policy on a file of rows: its decisions, what to order next, its scores and drift."""
