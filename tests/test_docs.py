"""Every piece of Python that users are shown runs as it is written."""

import doctest
import pkgutil
import re
import runpy
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import sblkit
from sblkit.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text_of(path):
    return path.read_text("utf-8")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(text_of(page))], ids=lambda page: page.name
)
def test_python_blocks(page):
    text, namespace = text_of(page), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # The padding makes a traceback point at the page's own line.
        padding = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(padding + block[1], str(page), "exec"), namespace)


def test_docstring_examples():
    names = [module.name for module in pkgutil.walk_packages(sblkit.__path__, "sblkit.")]
    modules = [import_module(name) for name in names if name != "sblkit.__main__"]
    outcomes = {module.__name__: doctest.testmod(module, verbose=False) for module in modules}
    assert [name for name, outcome in outcomes.items() if outcome.failed] == []
    assert outcomes["sblkit.api.fit"].attempted


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`]*`", "", text_of(page), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_every_option_is_documented():
    manual = text_of(ROOT / "docs/command.md") + text_of(ROOT / "docs/files.md")
    for name, command in app.commands.items():
        for option in command.params:
            spellings = [*option.opts, *option.secondary_opts]
            if spellings[0].startswith("-"):
                assert any(spelling in manual for spelling in spellings), (name, spellings)


def check_compressed_sensing(found):
    assert found["result"].support.tolist() == found["x"].nonzero()[0].tolist()
    assert (abs(found["mean"] - found["signal"]) < 2 * found["std"]).all()


def check_lorenz(found):
    truth = {"x": {"x": -10, "y": 10}, "y": {"x": 28, "y": -1, "xz": -1}}
    for name, terms in (truth | {"z": {"z": -8 / 3, "xy": 1}}).items():
        assert found["equations"][name].keys() == terms.keys()
        for term, (mean, margin) in found["equations"][name].items():
            assert abs(mean - terms[term]) < 1.5 * margin < 0.1 * abs(terms[term])


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples_find_the_truth(script):
    checks = {"compressed_sensing": check_compressed_sensing, "lorenz": check_lorenz}
    checks[script.stem](runpy.run_path(str(script)))
