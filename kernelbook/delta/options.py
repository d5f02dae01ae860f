"""Checks that the models' configs share."""

import numpy as np

from kernelbook.core.errors import InputError


def check_switches(config: object, *names: str) -> None:
    """Refuse anything but True or False: the text "no" would count as True."""
    for name in names:
        if not isinstance(value := getattr(config, name), bool | np.bool_):
            raise InputError(f"{name} must be True or False, not {value!r}.")
