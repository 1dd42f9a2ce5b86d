"""Seeded, batched torch augmentations."""
