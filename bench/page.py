"""The HTML report of long and wide jobs: its size, and how long Chromium takes to draw it."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import FLOODMARK, Figure, Options, Row, main
from playwright.sync_api import sync_playwright
from scale import generate

DRAWN = """new Promise((done) =>
    requestAnimationFrame(() => setTimeout(() => done(performance.now() / 1000))))"""


def opening_times(path: Path, count: int) -> Iterator[float]:
    """Seconds from asking for the file to its first drawn frame, each time in a new tab."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(count):
            with browser.new_page() as page:
                page.goto(path.as_uri())
                yield page.evaluate(DRAWN)


def rows(options: Options) -> Iterator[Row]:
    jobs = {
        "24 hours": (24, 1, 1),
        "24 hours on 8 GPUs": (24, 1, 8),
        "1,024 ranks": (options.pick(0.2, quick=0.02), 128, 8),
    }
    for work, shape in jobs.items():
        with tempfile.TemporaryDirectory() as scratch:
            runs, page = Path(scratch, "runs"), Path(scratch, "report.html")
            generate(runs, *shape)
            subprocess.run([FLOODMARK, "report", runs, "--html", page], check=True)
            size = Figure.of([page.stat().st_size / 1e6])
            yield Row(f"{work}: the HTML report", size, "MB", at_most=5)
            times = Figure.of(list(opening_times(page, options.pick(7, quick=3))))
            yield Row(f"{work}: opening it", times, "s", at_most=2)


if __name__ == "__main__":
    main(rows)
