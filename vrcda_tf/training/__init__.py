"""Cross-entropy training, then self-critical sequence training (SCST), on any number of devices."""
