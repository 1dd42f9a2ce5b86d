"""The Heatmap widget."""
