"""Errors, atomic output, progress and provenance. Nothing about slides or models."""
