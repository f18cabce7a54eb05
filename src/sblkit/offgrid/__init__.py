"""Sums of waves whose frequencies or directions lie anywhere, not only on a grid.

A wave is a point of a `domain`, and `waves` turns points into columns. The core picks first
guesses from a grid (`seeds`), `refine` moves them to the maximum of the evidence, and `search`
adds, merges and drops waves until each pays its price.
"""
