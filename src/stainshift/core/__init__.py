"""Errors, output, threads and workers, devices, and the schemas of stored files."""
