"""The HTML report of one run or two: scores, training curves, and a gallery of captioned photos."""
