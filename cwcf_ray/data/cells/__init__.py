"""What cells mean: numbers, categories, dates and blanks."""
