"""The public functions: validate once, rescale, solve, and scale back."""
