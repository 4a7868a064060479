"""The commands and their options."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from bayeslatent import __version__
from bayeslatent.settings import LIKELIHOODS, LOADING_PRIORS, NOISE_STRUCTURES

MODELS = {"pcca": "PCCA", "fa": "FactorAnalysis", "ppca": "PPCA", "gplvm": "GPLVM"}
# The estimators' arguments, and the option for each.
FLAGS = {
    "n_components": "--components",
    "noise": "--noise",
    "loading_prior": "--loading-prior",
    "likelihood": "--likelihood",
    "ar_order": "--ar-order",
    "lags": "--lags",
    "method": "--method",
    "rotation": "--rotation",
    "nonnegative": "--nonnegative",
    "matched": "--matched",
    "standardize": "--standardize",
    "kernel": "--kernel",
    "random_state": "--seed",
}
_COMMANDS = {
    "compare": "rank several models and keep the best; without files, on a built-in example",
    "fit": "fit one model, and write its tables and report",
    "impute": "fill in the missing cells of files, given a saved fit",
    "transform": "compute the latent scores of the rows of files, given a saved fit",
    "report": "write the report of a saved fit, or of the best of several",
}
_NAMES: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bayeslatent: error: {message}. See {self.prog} --help.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="bayeslatent", description="Bayesian latent-variable models.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="command")
    for name, about in _COMMANDS.items():
        command = commands.add_parser(name, help=about, description=about)
        if name in ("impute", "transform"):
            command.add_argument("fit", type=Path, metavar="FIT", help="a saved fit.nc")
        if name == "report":
            command.add_argument("files", nargs="+", metavar="FIT", help="a saved fit.nc")
        else:
            command.add_argument(
                "files",
                nargs="*" if name == "compare" else "+",
                metavar="FILE",
                help="a CSV, TSV, Parquet or xlsx file for each view; NAME=FILE names the view",
            )
            _add_reading(command)
        if name in ("compare", "fit"):
            _add_model(command, several=name == "compare")
        _add_output(command, tables=name != "report")
    return parser


def _add_reading(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("reading the files").add_argument
    add("--id", **_NAMES, help="the column that names the rows; several if the files differ")
    add("--by-position", action="store_true", help="match the files' rows by order, not by ID")
    add("--labels", **_NAMES, help="columns to read as text, which are not features")
    add("--numbers", **_NAMES, help="columns that are measurements, though they look like labels")
    add("--transposed", nargs="*", metavar="VIEW", help="features are rows, in these views or all")
    add("--samples", type=Path, metavar="FILE", help="a table of covariates, groups and labels")
    add("--groups", metavar="COLUMN", help="a time series' trials, which no lag crosses")
    add(
        "--missing",
        nargs="+",
        default=[],
        metavar="TEXT",
        help="marks of a missing cell, beside NA",
    )
    add("--header", type=int, metavar="LINE", help="the line of the column names; 0 if none")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--delimiter", metavar="MARK", help="what separates the cells, such as ';' or tab")
    add("--encoding", help="of text that is not UTF-8, UTF-16 or Windows-1252, such as shift_jis")
    add("--sheet", help="the sheet to read, in workbooks that have several")


def _add_model(command: argparse.ArgumentParser, *, several: bool) -> None:
    about = "Options that take several values are compared in every combination."
    group = command.add_argument_group("the model", about if several else None)
    searched: dict[str, Any] = {"nargs": "+" if several else 1}

    def add(argument: str, about: str, **how: Any) -> None:
        group.add_argument(FLAGS[argument], dest=argument, default=None, help=about, **how)

    group.add_argument("--model", choices=MODELS, help="default: pcca, or fa for one file")
    add("n_components", "default: 2", type=int, metavar="K", **searched)
    noise = "all" if several else "full, or diagonal where that does not suit the views"
    add("noise", f"default: {noise}", choices=NOISE_STRUCTURES, **searched)
    add("loading_prior", "ard finds shared and private factors", choices=LOADING_PRIORS, **searched)
    add("likelihood", "student_t resists outlying rows", choices=LIKELIHOODS, **searched)
    add("ar_order", "of a time series: a number or auto", type=order, metavar="P", **searched)
    add("lags", "delays of the later views: L for -L to L, or FROM:TO", type=delays, metavar="L")
    add("method", "default: auto", choices=("auto", "map", "svi", "nuts"))
    add("rotation", "axes on which few loadings are large", choices=("varimax",))
    add("nonnegative", "make all loadings positive", action="store_true")
    add("matched", "give two views the same loadings", action="store_true")
    add("standardize", "scale each feature to unit variance", action="store_true")
    add("kernel", "of the GP-LVM; default: rbf", metavar="NAME", **searched)
    add("random_state", "default: 0", type=int, metavar="N")
    group.add_argument("--covariates", **_NAMES, help="columns to adjust for, such as age or batch")
    group.add_argument("--color", metavar="COLUMN", help="the label that colours the scores")


def _add_output(command: argparse.ArgumentParser, *, tables: bool) -> None:
    add = command.add_argument_group("output").add_argument
    add("-o", "--out", type=Path, default="results", metavar="FOLDER", help="default: results")
    add("--force", action="store_true", help="replace files that exist")
    if tables:
        add("--format", choices=("csv", "xlsx"), default="csv", help="of the tables; default: csv")
    add("--no-cache", action="store_true", help="keep no compiled code in the user's cache folder")


def order(text: str) -> int | str:
    return text if text == "auto" else int(text)


def delays(text: str) -> int | range:
    first, colon, last = text.partition(":")
    if colon and int(first) > int(last):
        raise ValueError(text)
    return range(int(first), int(last) + 1) if colon else int(text)
