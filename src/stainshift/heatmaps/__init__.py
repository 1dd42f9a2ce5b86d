"""A map of probabilities over a slide, its measures and its files."""
