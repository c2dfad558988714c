"""The other memory profilers, as commands that run a Python job."""

from harness import Command, Figure, Options, compare, peer, ratio

ARGUMENTS = {
    "memray": ["-m", "memray", "run", "--quiet", "--output", "memray.bin"],
    "scalene": ["-m", "scalene", "run", "--memory"],
}


def slowdowns(options: Options, script: object, *arguments: object) -> dict[str, Figure]:
    """Each installed peer's CPU time over that of the bare job in the same interpreter."""
    bare = peer(script, *arguments)
    return {
        name: ratio(compare(bare, traced(name, script, *arguments), options.pick(3, quick=1)))
        for name in ARGUMENTS
        if options.wants(name)
    }


def traced(name: str, script: object, *arguments: object) -> Command:
    separator = ["---"] if name == "scalene" else []
    return peer(*ARGUMENTS[name], script, *separator, *arguments)
