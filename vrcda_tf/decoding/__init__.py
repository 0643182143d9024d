"""Greedy decoding, sampling and beam search. All run in the graph, over a step function, blind to the model."""
