"""Work over whole cohorts."""
