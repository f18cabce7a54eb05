"""Searches for the variances of a classifier, judged by the Laplace evidence."""
