"""Progress bars that appear only when work takes long."""

from tqdm.auto import tqdm


def progress_bar(label: str, total: int | None = None, *, show: bool | None = None) -> tqdm:
    """A bar that waits a second before it shows. By default it needs a terminal or a notebook."""
    disable = None if show is None else not show
    return tqdm(desc=label, total=total, disable=disable, delay=1.0, leave=False)
