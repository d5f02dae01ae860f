"""Taking weights straight from a model file."""

from typing import Any


def as_stored(weights: Any) -> Any:
    """Read a tensor of `kb.load` in its own format, where `np.asarray` would expand its blocks."""
    # Known by its attributes, because the operations lie below the file readers.
    return weights[:] if hasattr(weights, "n_rows") and hasattr(weights, "to_numpy") else weights
