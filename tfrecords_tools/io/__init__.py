"""Paths, local and remote files, photos, and the error that a user can fix."""
