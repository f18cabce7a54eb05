"""The posteriors of many small problems with one dictionary, in arrays with a row for each.

A small problem spends its time in Python, not in arithmetic. Here each NumPy call serves a hundred
problems.
"""
