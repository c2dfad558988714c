"""Running a job under the probe alone, and reading its processes' ledgers."""

import json
import sys

from support import BUILD, execute, line_of, program, write_script

PROBE = next(BUILD.glob("lib*/**/floodmark/libfloodmark-probe.so"))
VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]

# From src/ledger/reader.h.
HOST, MAPPED, GPU = 0, 1, 2
UNKNOWN_PYTHON, SITES_FULL, BLOCKS_FULL, OWN_MALLOC = 1, 2, 4, 8
SAMPLED, INFERRED, OVERFLOW, IMPORT = 1, 2, 4, 8


class Ledger(dict):
    """One process. A site's stack is a list of [file, line, function], innermost first."""

    def exact(self, moment="at_end", space=HOST):
        """The bytes in blocks that were not sampled."""
        sites = (s for s in self["sites"] if s["space"] == space and not s["flags"] & SAMPLED)
        return sum(site[moment] for site in sites)

    def site_of(self, size, space=HOST):
        """The one site whose most was a block of `size` bytes, give or take an object's header."""
        (site,) = (
            s
            for s in self["sites"]
            if s["space"] == space and not s["flags"] & SAMPLED and 0 <= s["high"] - size < 512
        )
        return site


class Traced:
    """A finished job: `done` is the process, `ledgers` all that arrived and `main` the first."""

    def __init__(self, directory, *command, preload=(PROBE,), prefix=(), status=0, **options):
        dump = directory / "ledgers.json"
        libraries = ":".join(map(str, preload))
        tracer = [program("dump_ledgers"), libraries, dump]
        self.done = execute(*prefix, *tracer, *command, cwd=directory, **options)
        assert self.done.returncode == status, self.done.stderr
        self.ledgers = [Ledger(one) for one in json.loads(dump.read_text(errors="surrogateescape"))]
        self.main = self.ledgers[0] if self.ledgers else None
        self.script = None

    def frame(self, tag, function="<module>"):
        """The frame of the script's line that ends with `# tag`."""
        return [str(self.script), line_of(self.script, tag), function]


def trace_script(directory, source, interpreter=sys.executable, launcher=(), **options):
    script = write_script(directory, source)
    traced = Traced(directory, *launcher, interpreter, script, **options)
    traced.script = script
    return traced
