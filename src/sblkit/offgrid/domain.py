"""The sets in which a wave vector may lie. Points are the rows of a (k, dim) array."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.fft import next_fast_len

from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# A point this close to the rim of a disc is on it.
RIM = 1e-9

# Near a lattice, waves are followed up to this many times its rate. Past half the rate they cost
# this many nats more, so that twins which the data cannot tell apart add nothing to an error.
FOLDS, SURCHARGE = 5, 8.0

GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


class Domain(ABC):
    """Where waves are sought."""

    @property
    def diameter(self) -> float:
        """The greatest distance between two points."""
        return 2.0

    @abstractmethod
    def size(self, density: Array) -> float:
        """Return about how many points a grid has, given those per unit along each axis."""

    @abstractmethod
    def grid(self, density: Array) -> Array:
        """Return that grid."""

    @abstractmethod
    def confine(self, points: Array) -> Array:
        """Return the nearest points that belong to the domain."""

    @abstractmethod
    def barred(self, points: Array, pull: Array) -> Array:
        """Return the unit vector along which each point cannot follow ``pull``, or zeros."""

    def shortest(self, offsets: Array) -> Array:
        """Return differences between points, taken the short way round."""
        return offsets

    def images(self, point: Array) -> Array:
        """Return twins of ``point`` that the grid may not hold."""
        return np.zeros((0, len(point)))

    def surcharge(self, points: Array) -> Array:
        """Return the nats by which each point is less likely, before the data, than the grid's."""
        return np.zeros(len(points))


@dataclass(frozen=True)
class Interval(Domain):
    """From ``low`` to ``high``. If ``periodic``, those two give the same wave."""

    low: float
    high: float
    periodic: bool = False

    @property
    def diameter(self) -> float:
        return self.high - self.low

    def size(self, density: Array) -> float:
        return (self.high - self.low) * float(density[0])

    def grid(self, density: Array) -> Array:
        count = next_fast_len(max(math.ceil(self.size(density)), 4))
        return self.low + (np.arange(count)[:, None] + 0.5) * ((self.high - self.low) / count)

    def confine(self, points: Array) -> Array:
        if not self.periodic:
            return points.clip(self.low, self.high)
        width = self.high - self.low
        return points - width * np.floor((points - self.low) / width)

    def barred(self, points: Array, pull: Array) -> Array:
        if self.periodic:
            return np.zeros(points.shape)
        return np.where(pull > 0, points >= self.high, (pull < 0) & (points <= self.low)) * 1.0

    def shortest(self, offsets: Array) -> Array:
        width = self.high - self.low
        return offsets - width * np.rint(offsets / width) if self.periodic else offsets


@dataclass(frozen=True)
class Folded(Interval):
    """The frequencies of samples that are only near a lattice, which has the given ``rate``.

    A wave may leave the grid for a twin beyond the Nyquist frequency, if the data clearly ask for
    that. A positive ``low`` is for real waves, whose frequencies have no sign.
    """

    rate: float = 1.0

    @property
    def _whole(self) -> Interval:
        top = max(FOLDS * self.rate, self.high)
        return Interval(self.low if self.low > 0 else -top, top)

    def confine(self, points: Array) -> Array:
        return self._whole.confine(points)

    def barred(self, points: Array, pull: Array) -> Array:
        return self._whole.barred(points, pull)

    def images(self, point: Array) -> Array:
        images = point + self.rate * np.arange(-2 * FOLDS, 2 * FOLDS + 1)
        images = np.abs(images) if self.low > 0 else images
        return images[self.confine(images) == images, None]

    def surcharge(self, points: Array) -> Array:
        return SURCHARGE * (np.abs(points[:, 0]) > self.rate / 2)


class Disc(Domain):
    """The shadows that unit vectors cast on a plane."""

    def size(self, density: Array) -> float:
        return math.pi * float(np.maximum(density, 2.0).prod())

    def grid(self, density: Array) -> Array:
        counts = np.ceil(np.maximum(density, 2.0)).astype(int)
        axes = (np.linspace(-1, 1, 2 * count + 1) for count in counts)
        points = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2)
        return self.confine(points[dense.row_energy(points) < 1 + 1 / counts.max()])

    def confine(self, points: Array) -> Array:
        return points / np.maximum(np.sqrt(dense.row_energy(points)), 1.0)[:, None]

    def barred(self, points: Array, pull: Array) -> Array:
        outward = (dense.row_energy(points) > 1 - RIM) & ((points * pull).sum(1) > 0)
        return points * outward[:, None]


class Sphere(Domain):
    """Unit vectors in three dimensions."""

    def size(self, density: Array) -> float:
        return 4 * math.pi * max(float(density.max()), 2.0) ** 2

    def grid(self, density: Array) -> Array:
        count = math.ceil(self.size(density))
        height, turn = (2 * np.arange(count) + 1) / count - 1, GOLDEN_ANGLE * np.arange(count)
        radius = np.sqrt(1 - height**2)
        return np.column_stack([radius * np.cos(turn), radius * np.sin(turn), height])

    def confine(self, points: Array) -> Array:
        return points / np.sqrt(dense.row_energy(points))[:, None]

    def barred(self, points: Array, pull: Array) -> Array:
        return points
