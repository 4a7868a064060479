"""The front door: check input, initialise, infer and keep the posterior."""
