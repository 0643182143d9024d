"""From a trained run to captions of photos: the export, the Python API, the client and the local server."""
