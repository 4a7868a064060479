"""Time bayeslatent beside its peers, and write the table in docs/performance.md: `make bench`."""
