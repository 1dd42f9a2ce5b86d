"""Adapting a model to a new lab without labels. Each method is one file."""
