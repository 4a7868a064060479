"""Long studies. Run one from the repository's root with `python -m benchmarks.NAME`."""
