"""Threads, devices and Dask."""
