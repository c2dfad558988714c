"""Runs the benchmarks in this directory. Exits with 1 if one fails or misses a bar."""

import subprocess
import sys
import tempfile
from pathlib import Path

from harness import Row, argument_parser, load_rows, present

HERE = Path(__file__).resolve().parent


def benchmarks() -> list[str]:
    """The scripts that call the harness's `main`. Any others are what they share."""
    scripts = (path for path in HERE.glob("*.py") if path.stem not in ("harness", "run"))
    return sorted(path.stem for path in scripts if "__main__" in path.read_text())


def run(name: str, flags: list[str]) -> list[Row] | None:
    with tempfile.TemporaryDirectory(prefix="fm-bench-") as directory:
        saved = Path(directory) / "rows.json"
        command = [sys.executable, str(HERE / f"{name}.py"), "--json", str(saved), *flags]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
        return load_rows(saved) if saved.exists() else None


def main() -> int:
    known = benchmarks()
    parser = argument_parser(__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in known:
            parser.error(f"there is no benchmark {name}")
    flags = ["--quick"] * arguments.quick + ["--no-peers"] * arguments.no_peers

    rows: list[Row] = []
    failed = []
    for name in arguments.names or known:
        print(f"measuring {name}", file=sys.stderr)
        measured = run(name, flags)
        rows += measured or []
        if measured is None:
            failed.append(name)
    held = present(rows, arguments)
    if failed:
        print(f"failed to run: {', '.join(failed)}", file=sys.stderr)
    return 0 if held and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
