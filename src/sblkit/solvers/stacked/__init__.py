"""The default search for many small problems at once. What it cannot vouch for is solved alone."""
