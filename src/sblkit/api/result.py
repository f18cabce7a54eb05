"""What a fit returns."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np

from sblkit.api import checks
from sblkit.api.operands import NewRows
from sblkit.api.text import listing, printable, table
from sblkit.inference.covariance import Covariance
from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# The half-width of a 95% Gaussian interval, in standard deviations.
Z95 = 1.959963984540054

# The radius of the disc that holds 95% of a circular complex Gaussian: sqrt(-log 0.05).
RADIUS95 = 1.7308183826022854

# `Result.covariance` refuses to build a matrix with more rows than this (7 GB when real).
LARGEST_COVARIANCE = 30_000

# `Result.summary` lists this many terms at most.
LONGEST_SUMMARY = 40


@dataclass(frozen=True)
class Centre:
    """The point that a fit with an intercept passes through.

    Attributes
    ----------
    columns : ndarray of shape (n,)
        The mean row of A.
    level : ndarray of shape () or (T,)
        The mean of y.
    count : float
        The level's variance is the noise variance over this. For noise that differs by row, it
        is 1 over this.
    """

    columns: Array
    level: Array
    count: float


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The Gaussian posterior of x at one gamma, in the caller's units.

    Attributes
    ----------
    mean : ndarray of shape (n,) or (n, T)
    variance : ndarray of shape (n,)
        The posterior variance given ``gamma``, so 0 where gamma is 0. It does not include the
        doubt about which coefficients are non-zero: ``inclusion`` has that.
    gamma : ndarray of shape (n,)
        The prior variances.
    noise_variance : float, or ndarray of shape (m,) or (m, m)
    support : ndarray of int
        The columns that were selected, in ascending order.
    inclusion : ndarray of shape (n,)
        The approximate probability that each coefficient is non-zero.
    log_evidence : float
        The log density of y given ``gamma`` and the noise.
    converged : bool
    n_iter : int
    history : ndarray of shape (n_iter + 1,)
        The cost ``log det C + y^H C^-1 y`` (averaged over vectors) at the start and after each
        iteration.
    prior, solver : str
        Those that were used.
    active : ndarray of int
        The k columns whose gamma is positive, in the order of ``active_covariance``.
    active_covariance : Covariance
        Their posterior covariance, in factored form. Use `covariance` for a matrix.
    centre : Centre or None
        Present when an intercept was fitted.
    names : tuple of str, or None
        The names of the columns, when A had them.
    correlation : float or None
        The learned correlation of neighbouring coefficients, with ``correlation="block"`` or
        ``"time"``.
    inflation : float
        The factor, at least 1, by which doubt about the support widens the predictive variance.
    """

    mean: Array
    variance: Array
    gamma: Array
    noise_variance: float | Array
    support: Array
    inclusion: Array
    log_evidence: float
    converged: bool
    n_iter: int
    history: Array
    prior: str
    solver: str
    active: Array
    active_covariance: Covariance
    centre: Centre | None = None
    names: tuple[str, ...] | None = None
    correlation: float | None = None
    inflation: float = 1.0

    @property
    def intercept(self) -> Any:
        """The intercept, a number or of shape (T,); 0 if none was fitted."""
        return self.predict(np.zeros(len(self.gamma)))

    @property
    def intercept_variance(self) -> float:
        """The posterior variance of the intercept; 0 if none was fitted."""
        return float(self._signal_variance(self._new_rows(np.zeros(len(self.gamma))))[0])

    @property
    def margin(self) -> Array:
        """The half-width of each coefficient's 95% interval, of shape (n,).

        For complex coefficients it is the radius of a disc.
        """
        return (RADIUS95 if np.iscomplexobj(self.mean) else Z95) * np.sqrt(self.variance)

    def covariance(self, columns: Sequence[int] | Array | None = None) -> Array:
        """Return the posterior covariance, which the T vectors share.

        Parameters
        ----------
        columns : sequence of c ints, or a mask of shape (n,), optional
            The coefficients wanted, such as ``result.support``. By default, all n.

        Returns
        -------
        ndarray of shape (c, c)
        """
        n = len(self.gamma)
        wanted = np.arange(n) if columns is None else checks.columns(columns, n)
        if len(wanted) > LARGEST_COVARIANCE:
            raise ValueError(
                f"a covariance of {len(wanted)} coefficients needs {8e-9 * len(wanted) ** 2:.0f} "
                "GB; pass the columns that you need, as in covariance(result.support)"
            )
        position = np.full(n, -1)
        position[self.active] = np.arange(len(self.active))
        present = np.flatnonzero(position[wanted] >= 0)
        block = self.active_covariance.block(position[wanted[present]])
        full = np.zeros((len(wanted), len(wanted)), np.result_type(block, self.mean))
        full[np.ix_(present, present)] = block
        return full

    @overload
    def predict(self, A_new: Any, return_std: Literal[False] = False) -> Array: ...

    @overload
    def predict(self, A_new: Any, return_std: Literal[True]) -> tuple[Array, Array]: ...

    def predict(self, A_new: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Predict new measurements.

        Parameters
        ----------
        A_new : array_like, sparse matrix or linear operator of shape (p, n), or (n,) for one row
            If the result has names, the columns of a pandas frame are matched by name.
        return_std : bool

        Returns
        -------
        mean : ndarray of shape (p,) or (p, T)
        std : ndarray of shape (p,)
            Only if ``return_std``. It includes the noise; where that differs by row, its mean.
        """
        rows = self._new_rows(A_new)
        mean = rows.times(self.mean.reshape(len(self.mean), -1)[self.active])
        mean = mean.reshape(len(mean), *self.mean.shape[1:])
        if self.centre is not None:
            mean = mean + self.centre.level
        pick = 0 if rows.single else slice(None)
        if not return_std:
            return mean[pick]
        variance = self.inflation * (self._signal_variance(rows) + mean_noise(self))
        return mean[pick], np.sqrt(variance)[pick]

    def _new_rows(self, A_new: Any) -> NewRows:
        if self.names is not None and hasattr(A_new, "iloc"):
            A_new = _in_order(A_new, self.names)
        centre = None if self.centre is None else self.centre.columns
        return NewRows(A_new, len(self.gamma), self.active, centre)

    def _signal_variance(self, rows: NewRows) -> Array:
        variance = rows.variance(self.active_covariance)
        if self.centre is None:
            return variance
        noise = 1.0 if np.ndim(self.noise_variance) else self.noise_variance
        return variance + noise / self.centre.count

    def sample(self, size: int = 1, random_state: Any = 0) -> Array:
        """Draw coefficients from the posterior.

        Parameters
        ----------
        size : int
        random_state : int, numpy.random.Generator or None
            The same seed gives the same draws; None gives fresh ones.

        Returns
        -------
        ndarray of shape (size, n) or (size, n, T)
        """
        rng = np.random.default_rng(random_state)
        draws = np.repeat(self.mean[None], checks.count("size", size), 0)
        shape = (self.active_covariance.root_shape[0], draws.size // len(self.gamma))
        white = rng.standard_normal(shape)
        if np.iscomplexobj(draws):
            white = (white + 1j * rng.standard_normal(shape)) * 0.5**0.5
        spread = self.active_covariance.draw(white).reshape(-1, size, *self.mean.shape[1:])
        draws[:, self.active] += spread.swapaxes(0, 1)
        return draws

    def summary(self) -> str:
        """Return a table of the selected terms, with error bars and inclusion probabilities."""
        values, std = one_value_each(self), np.sqrt(self.variance)
        listed = strongest_terms(self, LONGEST_SUMMARY)
        columns: dict[str, Any] = {
            "term": ([term_name(self, i) for i in listed], ""),
            "mean" if self.mean.ndim == 1 else "rms of means": (values[listed], ".4g"),
            "std": (std[listed], ".2g"),
            "inclusion": (self.inclusion[listed], ".2f"),
        }
        lines = [table(repr(self), columns)]
        if len(listed) < len(self.support):
            lines.append(f"... and {len(self.support) - len(listed)} weaker terms")
        if self.centre is not None:
            lines.append(f"intercept: {np.array2string(np.asarray(self.intercept), precision=4)}")
        if self.correlation is not None:
            lines.append(f"correlation: {self.correlation:.3g}")
        return "\n".join([*lines, caveat(self)])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result to ``path``, for `sblkit.load`.

        The file is a .npz archive without pickles. An existing file is replaced only once the new
        one is complete.
        """
        from sblkit.api.saving import save

        save(self, path)

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        return (
            f"<Result: {len(self.support)} of {len(self.gamma)} columns, noise variance "
            f"{mean_noise(self):.3g}, log evidence {self.log_evidence:.6g}, "
            f"prior={self.prior!r}, solver={self.solver!r}, {state} after {self.n_iter} iterations>"
        )


def mean_noise(result: Result) -> float:
    """Return the noise variance, averaged over rows if it differs between them."""
    noise = np.asarray(result.noise_variance)
    return float((noise.diagonal() if noise.ndim == 2 else noise).real.mean())


def one_value_each(result: Result) -> Array:
    """Return each coefficient's mean or, with many vectors, the rms of its means."""
    mean = result.mean
    return mean if mean.ndim == 1 else np.sqrt(dense.row_energy(mean) / mean.shape[1])


def strongest_terms(result: Result, most: int) -> Array:
    """Return the ``most`` selected columns that lie farthest from zero in stds, in order."""
    support = result.support
    weakness = np.sqrt(result.variance[support]) / np.maximum(
        np.abs(one_value_each(result)[support]), np.finfo(float).tiny ** 0.5
    )
    return np.sort(support[np.argsort(weakness, kind="stable")[:most]])


def term_name(result: Result, column: int) -> str:
    """Return the name of a column, fit to print, or its index."""
    return str(column) if result.names is None else printable(result.names[column])


def caveat(result: Result) -> str:
    """Return what the error bars do not cover."""
    first = "Each std is conditional on the learned gamma, so on this choice of terms."
    if len(result.support) == len(result.gamma):
        return first
    missed = np.delete(result.inclusion, result.support).sum()
    if small := len(np.setdiff1d(result.active, result.support)):
        return (
            f"{first}\nThe selected terms are those that stand out: {small} others have small "
            "non-zero means, which predictions use."
        )
    return (
        f"{first}\nExcluded coefficients are uncertain too: about {missed:.1f} of them may be "
        "non-zero."
    )


def _in_order(frame: Any, names: tuple[str, ...]) -> Any:
    """Return the columns ``names`` of a pandas frame, or those entries of a series."""
    given = tuple(map(str, frame.axes[-1]))
    if given == names:
        return frame
    position = {name: j for j, name in enumerate(given)}
    if absent := [repr(name) for name in names if name not in position]:
        raise ValueError(f"A_new lacks columns that the fit had: {listing(absent)}")
    if len(position) < len(given) or len(set(names)) < len(names):
        raise ValueError("A_new cannot be matched by name, because some names are repeated")
    return frame.take([position[name] for name in names], axis=frame.ndim - 1)
