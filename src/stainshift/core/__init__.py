"""Errors, atomic output, provenance and model metadata."""
