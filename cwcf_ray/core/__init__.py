"""What every layer uses: the error, safe text, arrays, and the versions of stored formats."""
