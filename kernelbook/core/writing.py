"""Writing a file so that it appears whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kernelbook.core.errors import FileError


@contextmanager
def write_whole(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a draft that replaces `path` on success, and vanishes on any failure."""
    target = Path(path)
    draft = target.parent / f".kernelbook-{secrets.token_hex(6)}.part"
    try:
        with draft.open("xb") as file:
            yield file
        draft.replace(target)
    except OSError as error:
        raise FileError(f"Cannot write {target}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()
