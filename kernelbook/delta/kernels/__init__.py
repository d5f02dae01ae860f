"""Device kernels for the delta rule, and the lines that launch them."""
