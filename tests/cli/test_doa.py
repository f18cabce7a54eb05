import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile

RATE, AZIMUTH = 8000, 110.0


@pytest.fixture
def positions(run):
    """Record noise from `AZIMUTH` on a circle of six microphones, in one file and in six."""
    rng = np.random.default_rng(0)
    ring = 0.08 * np.exp(2j * np.pi * np.arange(6) / 6)
    lead = (ring * np.exp(-1j * np.radians(AZIMUTH))).real / 343
    shifts = np.exp(2j * np.pi * np.outer(np.fft.rfftfreq(4000, 1 / RATE), lead))
    sound = np.fft.irfft(np.fft.rfft(rng.standard_normal(4000))[:, None] * shifts, axis=0)
    samples = (3000 * sound + 500 * rng.standard_normal(sound.shape)).astype("i2")
    wavfile.write("all.wav", RATE, samples)
    for i, channel in enumerate(samples.T):
        wavfile.write(f"{i}.wav", RATE, channel)
    positions = np.column_stack([ring.real, ring.imag])
    np.savetxt("mics.txt", positions)
    return positions


def test_every_way_to_give_a_recording(run, positions):
    assert "azimuth" in run("doa all.wav -g mics.txt -o found.csv --plot p.png").out
    assert pd.read_csv("found.csv").azimuth.tolist() == pytest.approx([AZIMUTH], abs=1)
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")

    x, y = 1000 * positions.T
    pd.DataFrame({"mic": range(6), "Y (mm)": y, "x_mm": x}).to_csv("mics.csv", index=False)
    np.save("mics.npy", positions.T)
    separate = " ".join(f"{i}.wav" for i in range(6))
    for arguments in (f"{separate} -g mics.csv", "all.wav -g mics.npy --sources 1 --band 400 2000"):
        (source,) = json.loads(run(f"doa {arguments} --format json").out)["sources"]
        assert source["azimuth"] == pytest.approx(AZIMUTH, abs=1)


def test_mistakes(run, positions):
    assert "has 4 channels" in run("doa 0.wav 1.wav 2.wav 3.wav -g mics.txt", 1).err
    assert "not an uncompressed WAV" in run("doa mics.txt -g mics.txt", 1).err
