"""The solver that needs only products with A and its adjoint.

On coherent columns, `ridge` first finds a dense answer. `propagation` finds the posterior mean
under a learned prior. If a sparse answer is nearly as good, `selection` turns it into one that
meets the conditions of the sparse prior. `search` joins them. Each takes its posteriors from an
`sblkit.inference.engine.Engine`.
"""
