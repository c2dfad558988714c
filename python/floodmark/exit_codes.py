"""What the commands' exit statuses mean."""

from enum import IntEnum
from types import MappingProxyType

__all__ = [
    "VERDICT_ERROR",
    "VERDICT_FINDINGS",
    "VERDICT_GATE_FAILED",
    "VERDICT_INTERRUPTED",
    "VERDICT_INVALID_INPUT",
    "VERDICT_PASS",
    "VERDICT_STATUSES",
    "VERDICT_STATUS_BY_EXIT_CODE",
    "VERDICT_USAGE",
    "ExitCode",
    "completed_with_findings",
    "exit_code_for_status",
    "verdict_status",
]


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


VERDICT_STATUS_BY_EXIT_CODE = MappingProxyType({code: verdict_status(code) for code in ExitCode})
VERDICT_STATUSES = frozenset(VERDICT_STATUS_BY_EXIT_CODE.values())
VERDICT_PASS = verdict_status(ExitCode.OK)
VERDICT_ERROR = verdict_status(ExitCode.ERROR)
VERDICT_USAGE = verdict_status(ExitCode.USAGE)
VERDICT_FINDINGS = verdict_status(ExitCode.FINDINGS)
VERDICT_GATE_FAILED = verdict_status(ExitCode.GATE_FAILED)
VERDICT_INVALID_INPUT = verdict_status(ExitCode.INVALID_INPUT)
VERDICT_INTERRUPTED = verdict_status(ExitCode.INTERRUPTED)


def exit_code_for_status(status: str) -> ExitCode:
    """The reverse of `verdict_status`."""
    for code, word in VERDICT_STATUS_BY_EXIT_CODE.items():
        if word == status:
            return code
    raise ValueError(f"Unknown verdict status: {status!r}")


def completed_with_findings(risk_detected: bool) -> ExitCode:
    return ExitCode.FINDINGS if risk_detected else ExitCode.OK
