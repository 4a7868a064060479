"""What `bayeslatent compare` does without files."""

import bayeslatent as bl


def compare_example() -> None:
    print("Example: two views of 10 and 8 features in 300 rows, simulated with 2 shared factors")
    print("and diagonal noise. Fitting probabilistic CCA with each noise structure.", flush=True)
    X, y = bl.datasets.make_views("diagonal").views
    found = bl.select(bl.PCCA(2), X, y, grid={"noise": bl.NOISE_STRUCTURES})

    columns = ["noise", "elbo", "elbo_se", "delta", "log_evidence", "probability", "decisive"]
    print("\nNoise structures, best first (nats):")
    print(found.table[columns].to_string(index=False, float_format="{:.2f}".format))
    print(f"\nWinner: {found.best.noise} noise. {found.best.report_}")

    correlations = found.best.summary().filter(like="canonical_correlation", axis=0)
    print("\nIts canonical correlations, with 90% intervals:")
    for pair, (mean, low, high) in enumerate(correlations[["mean", "5%", "95%"]].values):
        print(f"  pair {pair}: {mean:.3f}  [{low:.3f}, {high:.3f}]")
