"""Pictures. `sheet` says what one shows; `static`, `interactive` and `svg` each draw it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from floodmark._plots.sheet import Sheet

StrPath = str | os.PathLike[str]


def prepared(path: StrPath) -> Path:
    """The path of a file to write, whose directory now exists."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    return target


def publish(sheet: Sheet, save_path: StrPath | None, interactive: bool) -> Any:
    """A Plotly figure if `interactive`, else a Matplotlib one.

    Whichever it is, Plotly writes HTML and Matplotlib writes images, so saving needs no browser.
    """
    from floodmark._plots import interactive as plotly
    from floodmark._plots import static

    as_page = Path(save_path or "").suffix.lower() in (".html", ".htm")
    page = plotly.draw(sheet) if interactive or as_page else None
    image = None
    if not interactive or (save_path and not as_page):
        image = static.draw(sheet, managed=not save_path)
    if save_path and as_page:
        plotly.save(page, prepared(save_path))
    elif save_path:
        static.save(image, prepared(save_path))
    return page if interactive else image
