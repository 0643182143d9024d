"""Names that no training caption holds, which SigLIP finds in the photo."""
