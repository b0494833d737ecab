"""Usage records, their statistics, and HTML and CSV export. Workers import it, so it imports nothing."""
