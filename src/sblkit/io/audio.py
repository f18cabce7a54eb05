"""Recordings from a microphone array."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
from scipy.io import wavfile

from sblkit.io.source import Source
from sblkit.linalg.dense import Array


def read_channels(sources: Sequence[Source]) -> tuple[Array, int]:
    """Return the (channels, samples) of WAV files on a scale of ±1, and their rate."""
    _refuse_text_order([str(source.path) for source in sources])
    rates, recordings = zip(*map(_read_wav, sources), strict=True)
    for source, rate, recording in zip(sources, rates, recordings, strict=True):
        if (rate, len(recording)) != (rates[0], len(recordings[0])):
            raise ValueError(
                f"{source.path} has {len(recording)} samples at {rate} Hz, but {sources[0].path} "
                f"has {len(recordings[0])} at {rates[0]} Hz; the channels must be synchronous"
            )
    return np.column_stack(recordings).T, rates[0]


def _read_wav(source: Source) -> tuple[int, Array]:
    with source.parsed_as("an uncompressed WAV file"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Chunk .* not understood")
        rate, samples = wavfile.read(source.path)
    if samples.dtype.kind == "f":
        return rate, samples.astype(float)
    full_scale = 2.0 ** (8 * samples.itemsize - 1)
    return rate, samples / full_scale - (samples.dtype.kind == "u")


def _refuse_text_order(paths: list[str]) -> None:
    """A shell expands ch*.wav to ch1, ch10, ch2, which mixes up the microphones."""
    by_number = sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path))
    # Some locales pass over punctuation when they sort, and so put ch10.wav before ch1.wav.
    by_text = sorted(paths), sorted(paths, key=lambda path: re.sub(r"[\W_]", "", path))
    if paths != by_number and paths in by_text:
        early, late = next(
            pair for pair in zip(paths, by_number, strict=True) if pair[0] != pair[1]
        )
        raise ValueError(
            f"{early} comes before {late}, as if sorted by a wildcard; "
            "list the files in the order of the microphones"
        )
