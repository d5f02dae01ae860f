"""`python -m kernelbook`, for when the `kernelbook` script is not on the PATH."""

from kernelbook.cli.main import main

if __name__ == "__main__":
    main()
