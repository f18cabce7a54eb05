"""scikit-learn estimators: each validates its input, builds a dictionary and reads the result."""

try:
    import sklearn  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError("the estimators need scikit-learn: pip install 'sblkit[sklearn]'") from error
