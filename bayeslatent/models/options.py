"""Which options of the linear model combine. The rest are refused, with the reason."""

from typing import Any

from bayeslatent.models.loadings import Free, LoadingPrior, Matched, NonNegative, Relevant
from bayeslatent.models.structures import (
    Canonical,
    Diagonal,
    Full,
    IdenticalIsotropic,
    Isotropic,
    Structure,
)
from bayeslatent.settings import LOADING_PRIORS, UnsuitableModelError, check_choice, noise_structure

_KINDS = {
    "identical_isotropic": IdenticalIsotropic,
    "isotropic": Isotropic,
    "diagonal": Diagonal,
    "full": Full,
}

# Two options that do not go together, and why.
_CONFLICTS = {
    ("ard", "full"): "full noise already holds all that is private to a view. Use noise='diagonal'",
    ("ard", "matched"): "matched views cannot differ in what is relevant to them. Drop one",
    ("ard", "nonnegative"): "each is a prior on the loadings. Drop one",
    ("ard", "flat"): "ARD is a prior, and 'flat' drops all priors. Use the default prior",
    ("ard", "varimax"): "ARD fixes the axes. For short lists of features use 'sparse'",
    ("nonnegative", "varimax"): "a rotation would make loadings negative. Drop one",
    ("soft", "nonnegative"): "the mismatch could make loadings negative. Use matched=True",
    ("soft", "flat"): "without its prior, the mismatch is free. Use matched=True or False",
    ("lags", "ar"): "one copy's past is another's present. Whiten each view, as by np.diff",
    ("lags", "matched"): "shifted copies have no counterpart. Shift the view yourself",
}


def check_options(**given: Any) -> None:
    """Refuse a pair of arguments that conflict. One that is left out conflicts with none."""
    matched, ar_order = given.get("matched", False), given.get("ar_order")
    if not (isinstance(matched, str) and matched == "soft") and matched not in (True, False):
        raise ValueError(f"matched must be True, False or 'soft', not {matched!r}.")
    if given.get("nonnegative", False) not in (True, False):
        raise ValueError(f"nonnegative must be True or False, not {given['nonnegative']!r}.")
    check_choice("loading_prior", given.get("loading_prior", "normal"), LOADING_PRIORS)
    if given.get("rotation") is not None:
        check_choice("rotation", given["rotation"], ("varimax",), " or None")
    chosen = {
        "ard": ("loading_prior", given.get("loading_prior", "normal") != "normal"),
        "full": ("noise", given.get("noise") == "full"),
        "matched": ("matched", bool(matched)),
        "soft": ("matched", matched == "soft"),
        "nonnegative": ("nonnegative", bool(given.get("nonnegative"))),
        "flat": ("prior", isinstance(given.get("prior"), str)),
        "varimax": ("rotation", given.get("rotation") is not None),
        "lags": ("lags", given.get("lags") is not None),
        "ar": ("ar_order", bool(ar_order)),
    }
    for pair, why in _CONFLICTS.items():
        if all(chosen[option][1] for option in pair):
            first, second = (f"{chosen[o][0]}={given[chosen[o][0]]!r}" for o in pair)
            raise UnsuitableModelError(f"{first} does not combine with {second}: {why}.")


def choose_structure(
    noise: str,
    view_sizes: tuple[int, ...],
    n_components: int,
    loading_prior: str = "normal",
    matched: bool | str = False,
    nonnegative: bool = False,
) -> Structure:
    """The structure with these options, or an error if the views cannot have it."""
    noise, k, n_features = noise_structure(noise), n_components, sum(view_sizes)
    check_options(
        noise=noise, loading_prior=loading_prior, matched=matched, nonnegative=nonnegative
    )
    if noise == "full" and len(view_sizes) == 1:
        raise ValueError(
            "PCCA with full noise requires y to be passed, but the target y is None: one view's "
            "own covariance would leave nothing to share. For one view use PPCA or FactorAnalysis."
        )
    common = NonNegative() if nonnegative else Free()
    loadings: LoadingPrior = Matched(common, soft=matched == "soft") if matched else common
    if loading_prior != "normal":
        loadings = Relevant(sparse=loading_prior == "sparse")
    if matched and (len(view_sizes) != 2 or view_sizes[0] != view_sizes[1]):
        raise UnsuitableModelError(
            f"matched={matched!r} needs two views whose features correspond one to one, but the "
            f"views have {', '.join(map(str, view_sizes))} feature(s). Keep the common features."
        )
    if matched and k > view_sizes[0]:
        raise UnsuitableModelError(
            f"n_components={k} is too large: matched views have at most as many components as "
            f"one of them has features, here {view_sizes[0]}."
        )
    if noise == "full" and len(view_sizes) == 2:
        if k > min(view_sizes):
            raise UnsuitableModelError(
                f"n_components={k} is too large: two views with full noise share at most as many "
                f"components as the narrower one has features, here {min(view_sizes)} feature(s)."
            )
        if loadings == Free() or k == 0:
            return Canonical(view_sizes, k)
    if k >= n_features:
        raise UnsuitableModelError(
            f"n_components={k} must be less than the number of features (n_features={n_features}): "
            "otherwise the components take all the variance, and the noise cannot be told from "
            f"them. Use at most {n_features - 1}."
        )
    return _KINDS[noise](view_sizes, k, loadings if k else Free())
