"""Folders and tables become lists of slides or labelled patches."""
