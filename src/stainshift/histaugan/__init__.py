"""HistAuGAN (Wagner et al. 2021): networks, losses and rendering."""
