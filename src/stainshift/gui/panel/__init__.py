"""The one docked panel: the slide list, and the steps as tabs."""
