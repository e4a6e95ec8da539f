"""The protocol: a policy distilled into a few questions that fit on one page."""
