"""The napari reader, widgets and layers."""
