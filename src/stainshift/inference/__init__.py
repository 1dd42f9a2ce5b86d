"""The one pipeline from patches to features and probabilities."""
