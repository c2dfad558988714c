"""A process's place in a distributed job."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_RANK_KEYS = ("rank", "local_rank", "world_size")
_LAUNCHERS = (
    ("RANK", "LOCAL_RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_LOCALID", "SLURM_NTASKS"),
)


def _given(*values: Any) -> Any:
    return next((v for v in values if v is not None and str(v).strip()), None)


def _from_launcher(env: Mapping[str, str]) -> dict[str, Any]:
    found = {"job_id": _given(env.get("TORCHELASTIC_RUN_ID"), env.get("SLURM_JOB_ID"))}
    for names in _LAUNCHERS:
        values = [_given(env.get(name)) for name in names]
        if values[0] is not None and values[2] is not None:
            return found | dict(zip(_RANK_KEYS, values, strict=True))
    return found


def _integer(key: str, value: Any) -> int:
    try:
        return int(str(value))
    except ValueError:
        raise ValueError(f"{key} must be an integer, not {value!r}") from None


def resolve_distributed_identity(
    *,
    job_id: Any = None,
    rank: Any = None,
    local_rank: Any = None,
    world_size: Any = None,
    metadata: Mapping[str, Any] | None = None,
    env: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """`job_id`, `rank`, `local_rank` and `world_size`.

    Each comes from its argument, else `metadata`, else what torchrun, Open MPI or Slurm put in
    `env`. `ValueError` unless both ranks lie in [0, world_size).
    """
    arguments = {"job_id": job_id, "rank": rank, "local_rank": local_rank, "world_size": world_size}
    launcher = _from_launcher(env or {})
    found = {
        key: _given(value, (metadata or {}).get(key), launcher.get(key))
        for key, value in arguments.items()
    }
    found["job_id"] = None if found["job_id"] is None else str(found["job_id"])
    found["rank"] = _integer("rank", _given(found["rank"], 0))
    found["local_rank"] = _integer("local_rank", _given(found["local_rank"], found["rank"]))
    found["world_size"] = size = _integer("world_size", _given(found["world_size"], 1))
    if size < 1:
        raise ValueError(f"world_size must be >= 1, not {size}")
    for key in ("rank", "local_rank"):
        if found[key] < 0:
            raise ValueError(f"{key} must be >= 0, not {found[key]}")
        if found[key] >= size:
            raise ValueError(f"{key} must be < world_size, but they are {found[key]} and {size}")
    return found
