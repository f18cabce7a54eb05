"""The solver that needs only products with A and its adjoint.

`propagation` finds the posterior mean under a learned prior. If a sparse answer is nearly as good,
`pruning` then turns it into one that meets the conditions of the sparse prior. `search` joins them.
"""
