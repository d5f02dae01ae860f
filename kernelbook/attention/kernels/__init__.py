"""Attention kernels for devices."""
