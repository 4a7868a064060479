"""How often the permutation test rejects a true null hypothesis at the 5% level.

python -m benchmarks.permutation [--sets 500] [case ...]
"""

import argparse

import numpy as np

import bayeslatent as bl


def noise(rng, n, sizes=(8, 8)):
    return [rng.standard_normal((n, d)) for d in sizes]


def plus_effects(rng, views, terms):
    return [view + terms @ rng.standard_normal((terms.shape[1], view.shape[1])) for view in views]


def independent(rng):
    return noise(rng, 100), {}


def second_pair(rng):
    """The views share one factor, so the null hypothesis is about the second pair."""
    return plus_effects(rng, noise(rng, 100, (8, 5)), rng.standard_normal((100, 1))), {}


def autocorrelated(rng):
    return bl.datasets.make_autocorrelated(random_state=rng).views, {"shuffle": "circular"}


def recordings(rng, count=4, n=1000, shuffle="circular"):
    parts = [bl.datasets.make_autocorrelated(n_samples=n, random_state=rng) for _ in range(count)]
    views = [np.vstack([part.views[v] for part in parts]) for v in range(2)]
    return views, {"shuffle": shuffle, "groups": np.repeat(np.arange(count), n)}


def trials(rng):
    return recordings(rng, 10, 100, "between")


def trials_shifted(rng):
    """A misuse: these trials are too short, beside their memory, for circular shifts."""
    return recordings(rng, 10, 100)


def batches(rng):
    """Both views have an effect of the batch."""
    groups = rng.integers(5, size=100)
    views = plus_effects(rng, noise(rng, 100), np.eye(5)[groups])
    return views, {"shuffle": "within", "groups": groups}


def subjects(rng):
    """Five repeated measures of 30 subjects, whose levels in the two views are independent."""
    groups = np.tile(np.arange(30), 5)
    views = plus_effects(rng, noise(rng, 150), np.eye(30)[groups])
    return views, {"shuffle": "between", "groups": groups}


def covariates(rng, sizes=(8, 8)):
    """Ten covariates for 60 rows, which both views depend on."""
    terms = rng.standard_normal((60, 10))
    return plus_effects(rng, noise(rng, 60, sizes), terms), {"covariates": terms}


def drift(rng):
    """Autocorrelated rows, and a trend in both views that is given as a covariate."""
    views, options = autocorrelated(rng)
    time = np.linspace(-2, 2, len(views[0]))[:, None]
    return plus_effects(rng, views, time), options | {"covariates": time}


def wide(rng):
    return noise(rng, 40, (100, 80)), {"ridge": 1.0}


def wide_covariates(rng):
    views, options = covariates(rng, (100, 80))
    return views, options | {"ridge": 1.0}


CASES = {
    case.__name__: case
    for case in (
        *(independent, second_pair, autocorrelated, recordings, trials, trials_shifted),
        *(batches, subjects, covariates, drift, wide, wide_covariates),
    )
}


def rejected(case, n_sets, n_permutations=99, **overrides):
    """The share of null data sets with a p-value of at most 0.05."""
    count = 0
    for seed in range(n_sets):
        rng = np.random.default_rng(seed)
        views, options = case(rng)
        options |= {"n_components": 1 + (case is second_pair), "n_permutations": n_permutations}
        table = bl.permutation_test(*views, random_state=rng, **options | overrides)
        count += table["p_value"].iloc[-1] <= 0.05
    return count / n_sets


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--sets", type=int, default=500)
    arguments = parser.parse_args()
    print(f"{'':16}{'as designed':>12}{'design ignored':>16}")
    for name in arguments.cases:
        case, sets = CASES[name], arguments.sets
        line = f"{name:16}{rejected(case, sets):12.1%}"
        if case not in (independent, second_pair, wide):
            line += f"{rejected(case, sets, shuffle='rows', groups=None, covariates=None):16.1%}"
        print(line, flush=True)
