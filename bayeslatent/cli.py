"""The command line."""

import argparse
import sys
from collections.abc import Sequence

import bayeslatent as bl


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="bayeslatent", description="Bayesian latent-variable models."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {bl.__version__}")
    commands = parser.add_subparsers(required=True, metavar="command")
    about = "rank the four noise structures on a built-in example"
    commands.add_parser("compare", help=about, description=about).set_defaults(run=_compare)
    try:
        parser.parse_args(arguments).run()
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0


def _compare() -> None:
    print("Example: two views of 10 and 8 features in 300 rows, simulated with 2 shared factors")
    print("and diagonal noise. Fitting probabilistic CCA with each noise structure.", flush=True)
    X, y = bl.datasets.make_views("diagonal").views
    found = bl.select(bl.PCCA(2), X, y, grid={"noise": bl.NOISE_STRUCTURES})

    columns = ["noise", "elbo", "elbo_se", "delta", "log_evidence", "decisive"]
    print("\nNoise structures, best first (nats):")
    print(found.table[columns].to_string(index=False, float_format="{:.2f}".format))
    print(f"\nWinner: {found.best.noise} noise. {found.best.report_}")

    correlations = found.best.summary().filter(like="canonical_correlation", axis=0)
    print("\nIts canonical correlations, with 90% intervals:")
    for pair, (mean, low, high) in enumerate(correlations[["mean", "5%", "95%"]].values, start=1):
        print(f"  {pair}: {mean:.3f}  [{low:.3f}, {high:.3f}]")
