"""``python -m sblkit`` is the ``sblkit`` command."""

from sblkit.cli import main

main()
