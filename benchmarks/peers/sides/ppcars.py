"""ppca-rs with its default 10 iterations, which settle the imputations but not the likelihood."""

from ppca_rs import Dataset, PPCATrainer


def impute(views, components):
    rows = Dataset(views["a"])
    model = PPCATrainer(rows).train(state_size=components, quiet=True)
    return {"mean": model.extrapolate(rows).numpy()}
