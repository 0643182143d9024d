"""Training settings, recipes, the run folder with its checkpoints, and the shipped model."""
