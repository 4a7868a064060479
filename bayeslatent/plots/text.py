"""Users' names as plain text: never mathematics, never too long, and in a font that has them."""

import warnings
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis

_LONGEST = 32  # characters


def plain(names: Iterable[Any], longest: int = _LONGEST) -> tuple[list[str], dict[str, Any]]:
    """The names as they can be drawn, and the properties of text to draw them with."""
    texts = [" ".join(str(name).split()) for name in names]
    usual = font_manager.findfont(font_manager.FontProperties())
    unusual = sorted(char for char in set("".join(texts)) if not _has(usual, char))
    found = {char: _family_with(char) for char in unusual}
    codes = {ord(char): ascii(char)[1:-1] for char in unusual if not found[char]}
    if codes:
        _warn_once()
    families = [*rcParams["font.family"], *dict.fromkeys(filter(None, found.values()))]
    properties = {"parse_math": False, "usetex": False, "fontfamily": families}
    return [_shorten(text.translate(codes), longest) for text in texts], properties


def name_ticks(
    axis: Axis, places: Iterable[float], names: Iterable[Any], longest: int = _LONGEST, **style: Any
) -> None:
    texts, properties = plain(names, longest)
    axis.set_ticks(list(places), texts, **properties, **style)


def legend(ax: Axes, handles: Sequence[Any], names: Iterable[Any]) -> None:
    """Under the axes, where it hides nothing."""
    texts, properties = plain(names, 48)
    columns = max(1, min(5, 64 // (max(map(len, texts)) + 6)))
    # The names go in afterwards, since matplotlib may drop one that starts with an underscore.
    box = ax.legend(
        handles,
        [" "] * len(texts),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4.2,
        ncols=columns,
        frameon=False,
        fontsize="small",
    )
    for artist, text in zip(box.get_texts(), texts, strict=True):
        artist.set(text=text, **properties)


def _shorten(text: str, longest: int) -> str:
    """Names often differ only at their ends, so the middle goes."""
    half = (longest - 1) // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[-half:]}"


def _has(path: str, char: str) -> bool:
    try:
        return bool(font_manager.get_font(path).get_char_index(ord(char)))
    except OSError:  # matplotlib's list of fonts outlives their files
        return False


def _family_with(char: str) -> str | None:
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda f: ("Sans" not in f.name, f.name))
    # The last resort has a placeholder for every character.
    upright = (f for f in fonts if f.style == "normal" and not f.name.startswith("Last Resort"))
    return next((font.name for font in upright if _has(font.fname, char)), None)


@cache
def _warn_once() -> None:
    warnings.warn(
        "No installed font has some characters of the names, so plots show their code points. "
        "Install one that does, such as Noto Sans CJK, and delete the list of fonts in "
        "matplotlib.get_cachedir().",
        stacklevel=3,
    )
