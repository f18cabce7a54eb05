"""The solver that needs only products with A and its adjoint.

`propagation` finds the posterior mean under a learned prior. If a sparse answer is nearly as good,
`selection` then turns it into one that meets the conditions of the sparse prior. On coherent
columns, `ridge` checks the answer against a dense one. `search` joins them.
"""
