"""Learn a correlation together with the variances: the search, and its Newton step."""
