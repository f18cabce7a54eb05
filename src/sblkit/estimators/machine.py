"""What the two relevance vector machines share: their kernel, its width and their vectors."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from sklearn.base import BaseEstimator

from sblkit.estimators.kernels import Kernel, kernel_of
from sblkit.linalg.dense import Array

Model = TypeVar("Model")

# The search for a width walks in steps of this many octaves of gamma, then halves the step twice.
STRIDE, REFINEMENTS = 2.0, 2

# The evidence is ragged in the width, so a walk ends only after this many steps without a gain.
PATIENCE = 2

# No walk is longer than this many steps, which is a factor of 1,000 in an RBF kernel's width.
LONGEST_WALK = 10


class KernelMachine(BaseEstimator):
    """The parameters of `RVR` and `RVC`, which document them, and the handling of the kernel."""

    def __init__(
        self,
        kernel: Any = "rbf",
        *,
        gamma: str | float = "scale",
        degree: float = 3,
        coef0: float = 0.0,
        fit_intercept: bool = True,
        tol: float = 1e-4,
        max_iter: int = 1000,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _fit_kernel(
        self, X: Any, weights: Array | None, fit: Callable[[Kernel], tuple[float, Model]]
    ) -> Model:
        """Settle the kernel and return its model. ``fit`` returns a log evidence and a model."""
        kernel = kernel_of(self, X, weights)
        if isinstance(self.gamma, str) and self.gamma == "evidence" and kernel.has_width:
            kernel, model = _best_width(kernel, fit)
        else:
            model = fit(kernel)[1]
        self._kernel, self.gamma_ = kernel, kernel.gamma
        return model

    def _keep_vectors(self, X: Any, index: Array) -> None:
        """Record the training rows ``index`` as the relevance vectors."""
        self.relevance_, self.n_relevance_ = index, len(index)
        self.relevance_vectors_ = X[index]

    def _columns(self, X: Any) -> Array:
        """Return the kernel of validated rows with each relevance vector."""
        precomputed = self._kernel.function == "precomputed"
        return self._kernel(X, self.relevance_ if precomputed else self.relevance_vectors_)


def _best_width(
    natural: Kernel, fit: Callable[[Kernel], tuple[float, Model]]
) -> tuple[Kernel, Model]:
    """Walk outwards from the ``natural`` gamma in both directions, then refine the best."""
    best: tuple[float, float, Kernel, Model] | None = None

    def improves(octave: float) -> bool:
        nonlocal best
        kernel = replace(natural, gamma=natural.gamma * math.exp2(octave))
        evidence, model = fit(kernel)
        if best is not None and evidence <= best[0]:
            return False
        best = evidence, octave, kernel, model
        return True

    improves(0.0)
    assert best is not None
    for stride in (-STRIDE, STRIDE):
        failures = 0
        for step in range(1, LONGEST_WALK + 1):
            failures = 0 if improves(step * stride) else failures + 1
            if failures == PATIENCE:
                break
    for halvings in range(1, REFINEMENTS + 1):
        middle, stride = best[1], STRIDE / 2**halvings
        if not improves(middle - stride):
            improves(middle + stride)
    return best[2], best[3]
