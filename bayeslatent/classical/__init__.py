"""Eigen-solvers on NumPy and SciPy. Nothing here imports JAX."""
