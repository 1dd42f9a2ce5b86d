"""The slides in hand, and all that belongs to each. Nothing here imports napari or Qt."""
