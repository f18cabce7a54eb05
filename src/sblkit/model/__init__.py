"""The model y = A x + noise: dictionaries, groups, noise and priors, with nothing solved yet."""
