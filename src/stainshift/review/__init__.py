"""Blinded studies and their statistics."""
