"""Algorithms that learn gamma. Each is a generator of steps, and the driver runs it."""
