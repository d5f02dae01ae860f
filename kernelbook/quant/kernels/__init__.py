"""Device kernels that decode and multiply, and the lines that launch them."""
