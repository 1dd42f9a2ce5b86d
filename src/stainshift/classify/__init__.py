"""Model folders, inference, heatmaps and their exports."""
