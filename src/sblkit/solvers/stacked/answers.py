"""What a stacked search returns."""

from typing import NamedTuple

from sblkit.inference.stacked.stack import Stack
from sblkit.linalg.dense import Array


class Answers(NamedTuple):
    """What was found for some of the problems.

    Attributes
    ----------
    rows : ndarray of shape (P,)
        Which of the problems these are.
    solved : ndarray of shape (P,)
        False where the problem must be solved alone.
    sparse : Stack
        The answer of one support, which holds unless the problem is ``averaged``.
    inclusion : ndarray of shape (P, n)
    inflation : ndarray of shape (P,)
    averaged : dict
        The gamma, noise and surprise of each problem whose answer is an average over supports.
    """

    rows: Array
    solved: Array
    sparse: Stack
    inclusion: Array
    inflation: Array
    averaged: dict[int, tuple[Array, float, float]]
