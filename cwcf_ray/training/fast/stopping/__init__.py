"""From trained networks to policies: where each should stop."""
