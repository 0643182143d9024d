"""The short digest by which photos, models, captions and vocabularies are told apart."""

import hashlib


def short_digest(content: bytes) -> str:
    """The first 16 hex digits of SHA-256. Folders store these, so the form must not change."""
    return hashlib.sha256(content).hexdigest()[:16]
