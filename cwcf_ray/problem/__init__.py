"""The decision problem: prices, the target, states, and the loop that buys until done."""
