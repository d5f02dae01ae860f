"""Assembling a RISC-V vector kernel, and running it on a SpacemiT board or under QEMU."""
