"""The gallery of `sblkit.plot`, from the code on its page."""

import re
from pathlib import Path

docs = Path(__file__).parents[1]
namespace = {}
for block in re.findall(r"```python\n(.*?)```", (docs / "plots.md").read_text("utf-8"), re.DOTALL):
    exec(block, namespace)
namespace["figure"].savefig(docs / "images" / "plots.png", dpi=80)
