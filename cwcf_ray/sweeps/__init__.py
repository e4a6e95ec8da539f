"""Which trials a sweep needs, what each does, and cross-validation."""
