"""What the commands' exit statuses mean."""

from enum import IntEnum


class ExitCode(IntEnum):
    OK = 0
    ERROR = 1
    USAGE = 2
    FINDINGS = 3
    GATE_FAILED = 4
    INVALID_INPUT = 5
    INTERRUPTED = 130


def verdict_status(exit_code: int) -> str:
    """A report's word for an exit status. `ValueError` for one that has none."""
    code = ExitCode(exit_code)
    return "pass" if code is ExitCode.OK else code.name.lower()
