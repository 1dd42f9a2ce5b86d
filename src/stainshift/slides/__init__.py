"""Every image format behind one Slide; pyramids, tissue, the patch grid and writing."""
