"""What only the job's frameworks can tell. The probe carries this file and runs it inside the job.

It imports nothing, and touches a framework only once the job has imported and started it. The
build drops the `__future__` line, whose effect comes from a compiler flag instead.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    # A device's number, then its bytes in use, its pool and its highest use so far; -1 if unknown.
    Reading = tuple[int, int, int, int]

    # Its free bytes, then the address and size of each live block.
    Segment = tuple[int | tuple[int, int], ...]

    # The probe supplies the rest.
    modules: dict[str, Any] = {}

    def read_clock() -> float: ...
    def read_cpu_clock() -> float: ...
    def list_contexts() -> int:
        """A bit for each device that has a CUDA context."""

    def is_heard(number: int, /) -> int:
        """Whether PyTorch's allocator reports this device itself."""

    def put_pool(number: int, used: int, pool: int, /) -> None: ...
    def put_cache_state(
        number: int,
        used: int,
        pool: int,
        split: int,
        block: int,
        cap: int,
        segments: list[Segment] = ...,
        /,
    ) -> None: ...
    def place_device(device: object, number: int, /) -> None:
        """Makes a JAX device's arrays count in that pool."""

    def charge_arrays(*backends: object) -> None:
        """Charges JAX's live arrays to their lines."""


MOST_BLOCKS = 2000  # in a PyTorch snapshot, which holds the GIL for some microseconds a block
LINES_EVERY = 0.1
LINES_SHARE = 100  # charging arrays takes at most one part in this of the time

highest: dict[tuple[str, int], int] = {}
placed: set[int] = set()
caps: dict[int, int] = {}
lines_due = 0.0


def loaded(name: str) -> Any:
    """The module once its import has finished, or None. It never wakes a lazy module."""
    module = modules.get(name)
    if module is None or type(module).__name__ == "_LazyModule":
        return None
    spec = object.__getattribute__(module, "__dict__").get("__spec__")
    return None if getattr(spec, "_initializing", False) else module


def contexts() -> list[int]:
    mask = list_contexts()
    return [number for number in range(mask.bit_length()) if mask >> number & 1]


def torch_cuda() -> Any:
    torch = loaded("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def torch_devices() -> list[int]:
    """Those that the job has used: asking about any other could make a context on it."""
    if not torch_cuda():
        return []
    native = modules["torch"]._C
    return [n for n in range(native._cuda_getDeviceCount()) if native._cuda_hasPrimaryContext(n)]


def read_torch() -> Iterator[Reading]:
    for number in torch_devices():
        if is_heard(number):
            continue
        stats = torch_cuda().memory_stats_as_nested_dict(number)
        used, pool = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
        # Asked again, because the first allocation may have come in between.
        if pool["peak"] and not is_heard(number):
            yield number, used["current"], pool["current"], used["peak"]


def jax_backends() -> list[Any]:
    bridge = loaded("jax") and loaded("jax._src.xla_bridge")
    return list(bridge._backends.values()) if bridge else []


def read_jax() -> Iterator[Reading]:
    for backend in jax_backends():
        for device in backend.local_devices():
            stats = device.memory_stats()
            if stats and stats.get("bytes_in_use", -1) >= 0:
                number = device.local_hardware_id or 0
                place_device(device, number)
                caps[number] = stats.get("bytes_limit", -1)
                pool, peak = stats.get("pool_bytes", -1), stats.get("peak_bytes_in_use", -1)
                yield number, stats["bytes_in_use"], pool, peak


def read_tensorflow() -> Iterator[Reading]:
    tensorflow = loaded("tensorflow")
    eager = tensorflow and loaded("tensorflow.python.eager.context")
    context = eager and eager.context_safe()
    if not context or not context._initialized:
        return
    config = tensorflow.config
    cards = [int(card.name.rpartition(":")[2]) for card in config.get_visible_devices("GPU")]
    count = len(config.list_logical_devices("GPU"))
    if len(cards) == 1:
        cards *= count  # one card, split into several devices
    for index, number in enumerate(cards if len(cards) == count else []):
        info = config.experimental.get_memory_info(f"GPU:{index}")
        yield number, info["current"], -1, info["peak"] if cards.count(number) == 1 else -1


def cupy_pools() -> Iterator[tuple[int, Any]]:
    """The pool answers for the calling thread's device, so each is made current in turn."""
    cupy = loaded("cupy")
    numbers = contexts() if cupy else []
    for number in numbers:
        cupy.cuda.runtime.setDevice(number)
        yield number, cupy.get_default_memory_pool()


def read_cupy() -> Iterator[Reading]:
    for number, pool in cupy_pools():
        if pool.total_bytes() or ("read_cupy", number) in highest:
            yield number, pool.used_bytes(), pool.total_bytes(), -1


def charge_jax_arrays() -> bool:
    global lines_due
    backends, start = jax_backends(), read_clock()
    if backends and start >= lines_due:
        # A pass that a busy machine held up cost no more. Long rests would make growth lumpy.
        before = read_cpu_clock()
        charge_arrays(*backends)
        lines_due = start + max(LINES_EVERY, (read_cpu_clock() - before) * LINES_SHARE)
    return bool(backends)


def attempt(action: Callable[..., Any], *arguments: object) -> Any:
    """A framework's failure must cost nothing but its own figures."""
    try:
        return action(*arguments)
    except Exception:
        return None


def poll_pools() -> bool:
    """Returns whether there is anything to poll again."""
    totals: dict[int, tuple[int, int, int]] = {}
    for read in read_jax, read_tensorflow, read_cupy, read_torch:
        for number, used, pool, peak in attempt(list, read()) or ():
            # A peak that has risen was reached since the last poll. The job may also reset it.
            key = read.__name__, number
            rise = max(peak - used, 0) if peak > highest.get(key, 0) else 0
            highest[key] = peak
            all_used, all_pool, all_rise = totals.get(number, (0, 0, 0))
            all_pool = -1 if min(pool, all_pool) < 0 else all_pool + pool
            totals[number] = all_used + used, all_pool, max(all_rise, rise)
    for number in totals.keys() - placed:  # arrays need the space that a first reading makes
        put_pool(number, 0, totals[number][1])
        placed.add(number)
        if caps.get(number, 0) > 0:
            put_cache_state(number, -1, -1, -1, -1, caps[number])
    has_arrays = attempt(charge_jax_arrays)
    for number, (used, pool, rise) in totals.items():
        if rise:
            put_pool(number, used + rise, pool)
        put_pool(number, used, pool)
    return bool(totals or has_arrays)


def read_layouts() -> dict[int, tuple[int, list[Segment]]]:
    """Each device's largest free block, and the segments that its live blocks hold."""
    if modules["torch"]._C._cuda_isHistoryEnabled():  # the snapshot would carry every trace
        return {}
    layouts: dict[int, tuple[int, list[Segment]]] = {}
    for segment in torch_cuda().memory_snapshot():
        largest, held = layouts.get(segment["device"], (0, []))
        address, free, live = segment["address"], [0], []
        for block in segment["blocks"]:
            if block["state"] == "inactive":
                free.append(block["size"])
            else:
                live.append((int(address), int(block["size"])))
            address += block["size"]
        if not segment.get("is_expandable") and not any(segment.get("segment_pool_id", ())):
            held.append((int(sum(free)), *live))
        layouts[segment["device"]] = max(largest, *free), held
    return layouts


def describe_caches() -> None:
    cuda = torch_cuda()
    if not cuda or cuda.get_allocator_backend() != "native":
        return
    devices = {number: cuda.memory_stats_as_nested_dict(number) for number in torch_devices()}
    kinds = "active", "inactive_split", "segment"
    blocks = sum(stats[kind]["all"]["current"] for stats in devices.values() for kind in kinds)
    layouts = (blocks <= MOST_BLOCKS and attempt(read_layouts)) or {}
    for number, stats in devices.items():
        allocated, reserved, stranded = (
            stats[f"{kind}_bytes"]["all"]["current"]
            for kind in ("allocated", "reserved", "inactive_split")
        )
        largest, segments = layouts.get(number, (-1, []))
        put_cache_state(number, allocated, reserved, stranded, largest, -1, segments)


def free_torch_cache() -> None:
    cuda, numbers = torch_cuda(), torch_devices()
    if numbers:
        cuda.set_device(numbers[0])  # or this new thread would make a context on device 0
        cuda.empty_cache()


def collect_garbage() -> None:
    importer = modules["_frozen_importlib"].BuiltinImporter  # a copy that sys.modules never sees
    importer.create_module(importer.find_spec("gc")).collect()


def free_caches() -> None:
    """Gives back only what no object holds."""
    attempt(collect_garbage)
    attempt(free_torch_cache)
    attempt(lambda: [pool.free_all_blocks() for _, pool in cupy_pools()])
