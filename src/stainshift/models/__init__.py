"""Encoders, heads and classifiers; their folders, and fast CPU kernels."""
