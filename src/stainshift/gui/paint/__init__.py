"""The Paint widget."""
