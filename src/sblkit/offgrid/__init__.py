"""Sums of waves whose frequencies or directions lie anywhere, not only on a grid.

A wave is a point of a `domain`, and `waves` turns points into columns. `pursuit` picks first
guesses from a grid, `refine` moves them to the maximum of the evidence, and `search` adds, merges
and drops waves until each pays its price. `find` is the way in.
"""
