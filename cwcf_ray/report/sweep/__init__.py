"""What a sweep tells its user: the headline, frontier.csv, the plots and the report."""
