"""Average over all supports at once, by expectation propagation (Minka, 2001).

The prior is a `ScaleMixture`, whose parameters are learned on the way. Each coefficient is judged
by its "cavity", which is what the data and the other coefficients' priors say of it. Those priors
are stood in for by Gaussians, the "sites". `own_sites` gives each column a variance of its own and
suits any dictionary; `shared_site` gives them all one, and is far cheaper where that will do.
`ridge` is the mixture of one part, which needs no iteration.
"""
