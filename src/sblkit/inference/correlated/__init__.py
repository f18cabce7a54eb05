"""Posteriors and derivatives under an AR(1) prior, within groups or across the vectors."""
