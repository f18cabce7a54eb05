"""The posterior given class labels, by the Laplace approximation."""
