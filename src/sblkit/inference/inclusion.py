"""The probability that each group is non-zero, given the others."""

import numpy as np

from sblkit.inference.conditional import Conditional
from sblkit.linalg.dense import Array


def inclusion(state: Conditional) -> Array:
    """Return one probability per group."""
    return (state.full_gamma() > 0).astype(float)
