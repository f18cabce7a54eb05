"""Read the files that people bring, and write tables of results.

What a reader leaves out or assumes, it reports as a `UserWarning`, which the command prints.
"""
