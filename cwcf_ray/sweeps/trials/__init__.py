"""Which trials a sweep needs, and what each of them does."""
