"""Greedy decoding, sampling and beam search: in the graph, over a step function, blind to the model."""
