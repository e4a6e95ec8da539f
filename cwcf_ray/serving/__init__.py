"""A trained policy in use: cases, batches, files and drift. No torch, and no Ray."""
