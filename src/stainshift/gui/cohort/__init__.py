"""The Cohort widget."""
