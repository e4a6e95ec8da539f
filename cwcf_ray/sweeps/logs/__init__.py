"""Training on a service's log and its late labels, and the running policy on the frontier."""
