"""Learn a correlation together with the variances. Start at `search`."""
