"""Stain maps, their estimation, and augmentations."""
