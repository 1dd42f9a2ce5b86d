"""The slide generator and the public downloads."""
