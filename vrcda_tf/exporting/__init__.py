"""Writes a run as a model that needs nothing else."""
