"""Many separate problems with one dictionary, on this machine or on a cluster."""

from sblkit.api.many.fit import fit_many
from sblkit.api.many.results import Results

__all__ = ["Results", "fit_many"]
