"""Judges another library's result as `topos::compare` does. docs/numerics.md has the rule."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]

# The share of an element's scale that is allowed in f32 under fast numerics.
TOLERANCE = 1e-4
REACH = 16
FEWEST_TRUSTED = 8
LEAST_MASK = 9e3


def distinct(magnitudes: Doubles) -> Doubles:
    return np.unique(magnitudes[np.isfinite(magnitudes) & (magnitudes > 0)])


def median(magnitudes: Doubles) -> float:
    values = distinct(magnitudes)
    middle = float(values[(len(values) - 1) // 2]) if len(values) else 0.0
    return 1.0 if len(values) < FEWEST_TRUSTED and middle >= LEAST_MASK else middle


def largest_share(found: NDArray[Any], expected: NDArray[Any], tolerance: float) -> float:
    """The largest difference as a share of its element's scale. Integers must be equal.

    Rows and columns are consulted only if the tensor's median leaves a share above `tolerance`.
    """
    if found.shape != expected.shape:
        return np.inf
    if expected.dtype.kind in "biu":
        return 0.0 if np.array_equal(found, expected) else np.inf
    ours, theirs = found.astype(np.float64), expected.astype(np.float64)
    differs = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
    if not differs.any():
        return 0.0
    errors = np.abs(ours[differs] - theirs[differs])
    magnitudes = np.asarray(np.abs(theirs))
    scales = distinct(magnitudes)
    if len(scales) == 0 or not np.isfinite(errors).all():
        return np.inf
    # NumPy does not know bf16, which has the range of f32.
    least = np.finfo(expected.dtype if expected.dtype.kind == "f" else np.float32).tiny

    def share(usual: Doubles) -> float:
        count = np.searchsorted(scales, REACH * usual[differs], side="right")
        reached = np.where(count > 0, scales[count - 1], 1.0)
        return float((errors / np.maximum(reached, least)).max())

    usual = np.asarray(np.maximum(magnitudes, median(scales)))
    if (within := share(usual)) <= tolerance:
        return within
    for axis in range(magnitudes.ndim):
        lines = np.apply_along_axis(median, axis, magnitudes)
        usual = np.maximum(usual, np.expand_dims(lines, axis))
    return share(usual)
