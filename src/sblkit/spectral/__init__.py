"""Line spectra from even or uneven samples, with no need to know the number of lines."""

from sblkit.offgrid.aliasing import AliasingWarning
from sblkit.spectral.estimate import lines
from sblkit.spectral.result import Lines

__all__ = ["AliasingWarning", "Lines", "lines"]
