"""What a model does at each word, drawn in a report, a notebook or a web page."""
