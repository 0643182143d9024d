"""From captions to numbers and pictures: metrics, comparisons and the report."""
