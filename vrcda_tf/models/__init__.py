"""The decoder interface and registry, and one module for each decoder family."""
