"""Tables of past records, in which a priced feature is blank where nobody ordered it."""
