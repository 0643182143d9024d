"""Makes and measures the shipped model."""
