"""The diagonal-noise model as a NumPyro tutorial would write it: z sampled, and W free.

Its chains run in parallel, in float32, and a refit reuses the sampler.
"""

from functools import cache

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

CHAINS = 4
numpyro.set_host_device_count(CHAINS)


def model(x):
    n, d = x.shape
    loadings = numpyro.sample("loadings", dist.Normal().expand([d, 2]))
    noise_sd = numpyro.sample("noise_sd", dist.HalfNormal().expand([d]))
    z = numpyro.sample("z", dist.Normal().expand([n, 2]))
    numpyro.sample("x", dist.Normal(z @ loadings.T, noise_sd), obs=x)


@cache
def _sampler(draws):
    lengths = {"num_warmup": draws, "num_samples": draws, "num_chains": CHAINS}
    return MCMC(NUTS(model), **lengths, progress_bar=False, jit_model_args=True)


def nuts(views, draws):
    x, sampler = np.hstack(list(views.values())), _sampler(draws)
    sampler.run(jax.random.key(0), x - x.mean(axis=0))
    return {"loadings": np.asarray(sampler.get_samples(group_by_chain=True)["loadings"])}
