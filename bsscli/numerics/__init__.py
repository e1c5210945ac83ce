"""Array kernels that are independent of the separation method."""
