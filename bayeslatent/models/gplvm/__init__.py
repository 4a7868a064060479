"""The Gaussian-process latent variable model, its likelihood and the bounds on it."""
