"""The Adapt and Train widgets."""
