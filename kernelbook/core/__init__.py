"""What every other package shares: errors, inputs, traces, small floats and comparison."""
