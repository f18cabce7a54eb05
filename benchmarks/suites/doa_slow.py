"""Talkers in simulated rooms and in a recording, beside the finders of pyroomacoustics."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyroomacoustics as pra
from scipy.io import wavfile
from scipy.signal import lfilter

import sblkit as sbl
from benchmarks.harness import Row, timed
from benchmarks.waves import matched

RATE, FRAME, SEED, ROOMS = 16000, 512, 0, 20
PEERS = "NormMUSIC", "MUSIC", "SRP"

# A talker counts as found within this many degrees.
CLOSE = 5.0


def ring(m: int, radius: float) -> np.ndarray:
    turns = 2 * np.pi * np.arange(m) / m
    return radius * np.column_stack([np.cos(turns), np.sin(turns)])


def babble(rng: np.random.Generator, seconds: float) -> np.ndarray:
    """Imitate speech: syllables of a gliding pulse train or of hiss, through three formants."""
    parts, pitch = [], rng.uniform(90, 240)
    while sum(map(len, parts)) < seconds * RATE:
        n = int(rng.uniform(0.08, 0.3) * RATE)
        cycles = np.cumsum(pitch * np.linspace(*rng.uniform(0.85, 1.15, 2), n)) / RATE
        sound = rng.random() < 0.8 and np.diff(cycles // 1, prepend=0)
        sound = sound + 0.01 * rng.standard_normal(n)
        poles = 0.96 * np.exp(2j * np.pi * rng.uniform([300, 900, 2300], [800, 2200, 3400]) / RATE)
        sound = lfilter([1, -0.9], np.poly([*poles, *poles.conj()]), sound) * np.hanning(n) ** 0.5
        parts += [sound / sound.std() * rng.uniform(0.3, 1), np.zeros(int(rng.exponential(800)))]
    return np.concatenate(parts)[: int(seconds * RATE)]


def room(
    rng: np.random.Generator, positions: np.ndarray, k: int, decay: float, snr: float
) -> tuple:
    """Record k talkers, 1 to 2 m away and 25 degrees apart or more. Return their azimuths too."""
    size = rng.uniform([5.5, 5.5, 2.6], [8, 7, 3.2])
    absorption, order = pra.inverse_sabine(decay, size) if decay else (1.0, 0)
    box = pra.ShoeBox(size, RATE, materials=pra.Material(absorption), max_order=min(order, 30))
    centre = np.append(size[:2] / 2 + rng.uniform(-0.4, 0.4, 2), 1.2)
    gaps = 25 + rng.dirichlet(np.ones(k)) * (360 - 25 * k)
    azimuths = (rng.uniform(0, 360) + gaps.cumsum()) % 360
    for turn in np.radians(azimuths):
        place = np.append(
            rng.uniform(1, 2) * np.array([np.cos(turn), np.sin(turn)]), rng.uniform(0, 0.4)
        )
        box.add_source(centre + place, signal=babble(rng, 3))
    box.add_microphone_array((centre + np.pad(positions, ((0, 0), (0, 1)))).T)
    box.simulate()
    clean = box.mic_array.signals[:, : 3 * RATE]
    return clean + clean.std() * 10 ** (-snr / 20) * rng.standard_normal(clean.shape), azimuths


def _peer(
    name: str, signals: np.ndarray, positions: np.ndarray, k: int, speed: float = 343.0
) -> np.ndarray:
    spectra = pra.transform.stft.analysis(signals.T, FRAME, FRAME // 2, pra.hann(FRAME)).T
    finder = pra.doa.algorithms[name](positions.T, RATE, FRAME, c=speed, num_src=k)
    finder.locate_sources(spectra, freq_range=[300, 3500])
    return np.degrees(finder.azimuth_recon)


def _rooms(m: int, radius: float, k: int, decay: float, snr: float = 20) -> Row:
    rng, positions = np.random.default_rng([SEED, m, k, int(100 * decay)]), ring(m, radius)
    rooms = [room(rng, positions, k, decay, snr) for _ in range(ROOMS)]

    def score(answers: list[np.ndarray]) -> str:
        pairs = zip(answers, rooms, strict=True)
        errors = np.abs(np.concatenate([matched(a, truth, 360)[2] for a, (_, truth) in pairs]))
        return (
            f"{np.sum(errors < CLOSE) / k / ROOMS:.0%} found, median error {np.median(errors):.2f}"
        )

    ours, results = timed(lambda: [sbl.doa.from_audio(y, RATE, positions) for y, _ in rooms])
    peers = {n: timed(lambda n=n: [_peer(n, y, positions, k) for y, _ in rooms]) for n in PEERS}
    covered = []
    for found, (_, truth) in zip(results, rooms, strict=True):
        order, _, errors = matched(found.angles, truth, 360)
        covered += list(np.abs(errors) < 1.96 * found.angle_errors[order])
    fastest = min(peers, key=lambda name: peers[name][0])
    return Row(
        f"from_audio: {m} microphones on {radius} m, {k} talkers, RT60 {decay} s, {snr} dB",
        ours / ROOMS,
        f"{fastest}, told the count",
        peers[fastest][0] / ROOMS,
        f"right count in {np.mean([len(found.angles) == k for found in results]):.0%}, "
        f"{score([found.angles[:k] for found in results])}, {np.mean(covered):.0%} covered; "
        + "; ".join(f"{name} {score(answers)}" for name, (_, answers) in peers.items()),
    )


def _recording(folder: Path) -> Row:
    signals = np.array([wavfile.read(path)[1] for path in sorted(folder.glob("*_ch?.wav"))], float)
    ours, found = timed(sbl.doa.from_audio, signals, RATE, ring(8, 0.1), speed=345.0)
    peers = {name: timed(_peer, name, signals, ring(8, 0.1), 1, 345.0) for name in PEERS}
    fastest = min(peers, key=lambda name: peers[name][0])
    return Row(
        "from_audio: a recording of one talker at 135 degrees, 8 microphones, 6 s",
        ours,
        f"{fastest}, told the count",
        peers[fastest][0],
        f"{found.angles.round(1)} +- {found.angle_errors.round(1)}; "
        + "; ".join(f"{name} {angles.round(1)}" for name, (_, angles) in peers.items()),
    )


def run(data: Path | None) -> Iterator[Row]:
    if data is not None:
        yield _recording(data / "array")
    for decay in 0.0, 0.3, 0.6:
        yield _rooms(8, 0.1, 2, decay)
    yield _rooms(8, 0.1, 2, 0.3, snr=0)
    yield _rooms(8, 0.1, 1, 0.6)
    yield _rooms(8, 0.1, 3, 0.3)
    yield _rooms(4, 0.04, 2, 0.3)
