"""How far slides and labs lie from a model and from each other."""
