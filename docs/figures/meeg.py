"""Where `localize` puts the sources of the manual's example, and their time courses."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

docs, example = Path(__file__).parents[1], {}
exec(re.search(r"```python\n(.*?)```", (docs / "meeg.md").read_text("utf-8"), re.S)[1], example)
found, forward, times = example["found"], example["forward"], 1e3 * example["evoked"].times

figure, (head, courses) = plt.subplots(
    1, 2, figsize=(10, 3.6), width_ratios=(1, 2), layout="constrained"
)
head.plot(*1e3 * forward["source_rr"][:, :2].T, ".", color="0.85", markersize=3)
head.plot(*1e3 * forward["source_rr"][example["true"], :2].T, "kx", markersize=11)
head.set(aspect="equal", xlabel="right (mm)", ylabel="front (mm)", title="Found (o) and true (x)")
for index, position in enumerate(found.positions):
    mean, std = (1e9 * each.data[index, 2] for each in (found.stc, found.std))
    head.plot(*1e3 * position[:2], "o", color=f"C{index}")
    courses.fill_between(times, mean - 1.96 * std, mean + 1.96 * std, alpha=0.25, linewidth=0)
    courses.plot(times, mean, color=f"C{index}")
courses.plot(times, 1e9 * example["moments"].T, "k--", linewidth=1)
courses.set(xlabel="time (ms)", ylabel="upward moment (nA m)", title="95% bands, and the truth")
figure.savefig(docs / "images" / "meeg.png", dpi=80)
