"""Metrics on labelled data, measures of shift, and HTML reports."""
