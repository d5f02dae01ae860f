"""The IME kernel in RISC-V assembly, and the lines that launch it."""
