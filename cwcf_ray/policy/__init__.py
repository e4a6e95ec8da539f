"""A trained policy in use. Nothing here imports torch or Ray."""
