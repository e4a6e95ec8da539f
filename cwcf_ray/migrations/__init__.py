"""Opening what earlier releases stored: a file for each format."""
