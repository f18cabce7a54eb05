"""Directions of arrival, with no need to know the number of sources or the noise."""

from sblkit.doa.audio import from_audio
from sblkit.doa.directions import Directions
from sblkit.doa.snapshots import locate, ula
from sblkit.offgrid.aliasing import AliasingWarning

__all__ = ["AliasingWarning", "Directions", "from_audio", "locate", "ula"]
