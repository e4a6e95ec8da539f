"""What is measured of one policy on some rows."""
