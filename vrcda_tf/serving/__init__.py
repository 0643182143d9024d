"""Captions over the network: the client of TF Serving, and the local server with its web page."""
