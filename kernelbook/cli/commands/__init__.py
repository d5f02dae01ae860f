"""One module for each command, named after it, that defines a click command called `command`.

`kernelbook --help` imports them all, so each leaves slow imports until it runs.
"""
