"""Stains side by side, and how a model responds to them. No window is needed."""
