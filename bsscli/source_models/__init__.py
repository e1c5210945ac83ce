"""Source models: densities that map the power of the outputs to the weights of the spatial update."""
