"""The posterior for a given gamma: its cost, derivatives, mean and covariance."""
