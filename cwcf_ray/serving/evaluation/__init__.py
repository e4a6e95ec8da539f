"""How a saved policy does on a file of labelled rows, which may hold only what was ordered."""
