"""Makes and measures the shipped model's names and confidence. `experiments.ship` writes its decoder."""
