"""The README's picture: that of the compressed sensing example."""

import runpy
from pathlib import Path

docs = Path(__file__).parents[1]
example = runpy.run_path(str(docs.parent / "examples" / "compressed_sensing.py"))
example["figure"].savefig(docs / "images" / "compressed_sensing.png", dpi=90)
