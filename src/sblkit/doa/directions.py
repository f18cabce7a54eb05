"""What the direction finders return."""

from dataclasses import dataclass
from typing import Literal

from sblkit.api.text import table
from sblkit.linalg.dense import Array


@dataclass(frozen=True, eq=False, repr=False)
class Directions:
    """The k sources that were found: by angle from `ula`, and otherwise strongest first.

    Attributes
    ----------
    angles, angle_errors : ndarray of shape (k,)
        In degrees, with their standard errors.
    kind : {"broadside", "azimuth"}
        Angles run from broadside (-90 to 90), or from the x axis towards y (0 to 360).
    elevations, elevation_errors : ndarray of shape (k,), or None
        In degrees above the x-y plane. None when the sensors lie on a line.
    powers : ndarray of shape (k,)
        The mean square that each source gives one sensor; for audio, within the band.
    noise_variance : float or ndarray
        Learned, or as it was given. For audio, it includes reverberation, and is the variance
        of white noise with the same mean level in the band.
    grid, spectrum : ndarray of shape (n,)
        For plots: angles, and the power of the conventional beamformer at each, at the elevation
        of the strongest source.
    converged : bool
    frequencies, noise_spectrum : ndarray of shape (bins,), or None
        For audio: the frequency of each bin in Hz, and its noise, in the same measure.
    """

    angles: Array
    angle_errors: Array
    kind: Literal["broadside", "azimuth"]
    elevations: Array | None
    elevation_errors: Array | None
    powers: Array
    noise_variance: float | Array
    grid: Array
    spectrum: Array
    converged: bool
    frequencies: Array | None = None
    noise_spectrum: Array | None = None

    @property
    def azimuths(self) -> Array:
        """Another name for ``angles``."""
        return self.angles

    def summary(self) -> str:
        """Return a table of the sources."""
        name = "angle" if self.kind == "broadside" else "azimuth"
        columns = {name: (self.angles, ".3f"), f"{name} error": (self.angle_errors, ".2g")}
        if self.elevations is not None and self.elevation_errors is not None:
            columns["elevation"] = self.elevations, ".3f"
            columns["elevation error"] = self.elevation_errors, ".2g"
        return table(repr(self), {**columns, "power": (self.powers, ".4g")})

    def __repr__(self) -> str:
        listed = ", ".join(f"{angle:.2f}" for angle in self.angles)
        return f"<Directions: {f'{listed} degrees ({self.kind})' if listed else 'no source'}>"
