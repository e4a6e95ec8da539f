"""What a user can set, validated once."""
