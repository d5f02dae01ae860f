"""The `kernelbook` command."""
