"""Building and launching kernels on devices and simulators. It knows no operation."""
