"""Options and output that `assign`, `grade` and `export` share."""

import os
import secrets
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

import click

from kernelbook.core.errors import FileError
from kernelbook.core.writing import write_whole

T = TypeVar("T")


def _cores() -> int:
    """Those that this process may use, which in a container may be fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


folder_argument = click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
force_option = click.option(
    "--force", is_flag=True, help="Write into a folder that is not empty, replacing files."
)
jobs_option = click.option(
    "--jobs",
    type=click.IntRange(1),
    default=_cores,
    help="Processes at once.  [default: all cores]",
)
seed_option = click.option(
    "--seed",
    type=click.IntRange(0),
    default=lambda: 1 + secrets.randbelow(999_999),
    help="Chooses cases that the students have not seen.  [default: a random one]",
)
exercises_option = click.option(
    "--exercises",
    "own_file",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="A Python file that defines exercises of your own.",
)


def claim_folder(folder: Path, *, force: bool) -> None:
    """Fail before the long work, if its results could not be written or would replace others."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        is_empty = all(path.name.startswith(".") for path in folder.iterdir())
    except OSError as error:
        raise FileError(f"Cannot write in {folder}: {error.strerror}.") from error
    if not os.access(folder, os.W_OK):
        raise FileError(f"Cannot write in {folder}: it is read-only.")
    if not is_empty and not force:
        raise FileError(f"{folder} is not empty. Name another folder, or pass --force.")


def write_files(folder: Path, files: Iterable[tuple[str, bytes]]) -> None:
    for name, content in files:
        claim_folder((folder / name).parent, force=True)
        with write_whole(folder / name) as file:
            file.write(content)


def with_progress(items: Iterable[T], total: int, unit: str) -> Iterable[T]:
    """A bar on standard error. Into a log, it is redrawn only now and then."""
    from tqdm import tqdm

    seconds = 0.1 if sys.stderr.isatty() else 10
    return tqdm(items, total=total, unit=unit, mininterval=seconds, maxinterval=60)
