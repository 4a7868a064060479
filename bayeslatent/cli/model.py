"""From the options to an estimator, and to the grid that `compare` searches."""

from argparse import Namespace
from typing import Any

import bayeslatent as bl
from bayeslatent.cli.arguments import FLAGS, MODELS


def choose_model(options: Namespace) -> tuple[Any, dict[str, list[Any]]]:
    """The estimator with each option that has one value, and the options that have several."""
    given = {name: own for name in FLAGS if (own := getattr(options, name)) is not None}
    comparing, one_view = options.command == "compare", len(options.files) == 1
    # PCCA of one view is PPCA or factor analysis, as its noise says.
    model = options.model or ("fa" if one_view and not (comparing or "noise" in given) else "pcca")
    estimator = getattr(bl, MODELS[model])()
    if foreign := [FLAGS[name] for name in given if name not in estimator.get_params()]:
        raise ValueError(f"--model {model} takes no {foreign[0]}. Drop it, or change --model.")
    if model == "gplvm" and (options.covariates or options.groups):
        raise ValueError("--model gplvm takes neither --covariates nor --groups. Drop them.")
    if one_view and "full" in given.get("noise", []):
        raise ValueError("--noise full needs several files. For one, use --noise diagonal.")
    if options.groups and not {"ar_order", "lags"} & {*given}:
        raise ValueError(
            "--groups marks the trials of a time series, so it needs --ar-order or --lags. To give "
            "each group its own mean, name the column in --covariates and --labels."
        )
    if model == "pcca" and "noise" not in given:
        given["noise"] = _noise_structures(given, one_view)[0 if comparing else -1 :]
    grid = {name: own for name, own in given.items() if isinstance(own, list) and len(own) > 1}
    if comparing and not grid:
        raise ValueError("There is only one model. Give several, as in --components 1 2 3.")
    fixed = {n: own[0] if isinstance(own, list) else own for n, own in given.items()}
    return estimator.set_params(**fixed), grid


def _noise_structures(given: dict[str, Any], one_view: bool) -> list[str]:
    """Those that suit the views and the loadings' prior, the most flexible last."""
    if one_view:
        return ["isotropic", "diagonal"]
    full = "normal" in given.get("loading_prior", ["normal"])
    return [noise for noise in bl.NOISE_STRUCTURES if full or noise != "full"]
