"""Progress bars that appear only when work takes long."""

import sys

from tqdm import tqdm


def progress_bar(label: str, total: int | None = None, *, show: bool | None = None) -> tqdm:
    """A bar that waits a second before it shows. By default it needs a terminal or a notebook."""
    show = True if show is None and "ipykernel" in sys.modules else show
    disable = None if show is None else not show
    return tqdm(desc=label, total=total, disable=disable, delay=1.0, leave=False)
