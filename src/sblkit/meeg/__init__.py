"""Locate the brain sources of MEG and EEG responses, with MNE objects in and out."""

try:
    import mne  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError("sblkit.meeg needs MNE-Python: pip install 'sblkit[meeg]'") from error

from sblkit.meeg.localization import Localization, localize

__all__ = ["Localization", "localize"]
