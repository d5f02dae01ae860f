"""The errors that kernelbook raises. Each message names the cause and, if it can, the cure."""


class KernelbookError(Exception):
    """Base of every error that kernelbook raises."""


class InputError(KernelbookError, ValueError):
    """An argument has the wrong shape, type, name or value."""


class UnknownNameError(InputError, KeyError):
    """A name is not among the choices. It is a KeyError so that mappings can raise it."""

    def __str__(self) -> str:
        # KeyError would print the message in quotes.
        return str(self.args[0])


class OutOfRangeError(InputError, IndexError):
    """An index lies outside what it indexes."""


class BackendError(KernelbookError, RuntimeError):
    """A backend is absent, or cannot take these arguments."""


class FileError(KernelbookError):
    """A file cannot be read or written."""
