"""How often the ELBO picks the true noise structure, and the true number of components.

python -m benchmarks.selection [structure | components | independent]
"""

import argparse

import bayeslatent as bl


def structure(noise, seed):
    views = bl.datasets.make_views(noise, random_state=seed).views
    found = bl.select(bl.PCCA(2, method="svi"), *views, grid={"noise": bl.NOISE_STRUCTURES})
    return found.table["noise"].iloc[0] == noise


def components(noise, seed, k=None, n=300):
    """By default the true k runs from 1 to 4 with the seed. Up to two more are offered."""
    k = 1 + seed % 4 if k is None else k
    views = bl.datasets.make_views(noise, n_samples=n, n_components=k, random_state=seed).views
    model = bl.PCCA(noise=noise, method="svi")
    return bl.select(model, *views, grid={"n_components": range(k + 3)}).best.n_components == k


def independent(noise, seed):
    return components(noise, seed, k=0, n=100)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (structure, components, independent)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    study = studies[parser.parse_args().study]
    for noise in bl.NOISE_STRUCTURES:
        print(f"{noise:20} {sum(study(noise, seed) for seed in range(20))} of 20", flush=True)
