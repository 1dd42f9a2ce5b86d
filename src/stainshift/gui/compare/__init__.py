"""The Compare stains widget."""
