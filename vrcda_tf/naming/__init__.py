"""The names that a decoder may copy: the list, SigLIP's retrieval from it, and their spelling."""
