"""Runs the product's own training steps where there is JAX and no TensorFlow.

`export` writes each step as StableHLO, with TensorFlow. `runtime` and `train` run it through JAX, without.
The models, losses, rewards and optimizer are the product's. The loop and the batches' order are `train`'s.
"""
