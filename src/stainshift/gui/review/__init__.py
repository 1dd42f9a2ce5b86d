"""The Review widget, and the window in which a rater works."""
