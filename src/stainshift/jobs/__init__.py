"""Detached runs, and work over whole cohorts."""
