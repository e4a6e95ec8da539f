"""Playing episodes and keeping their records, in numpy alone."""
