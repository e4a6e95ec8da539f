"""How large a problem may be. Beyond these, the table is almost surely not what was meant."""

MOST_COLUMNS = 10_000
MOST_CLASSES = 1_000
MOST_CATEGORIES = 10_000
