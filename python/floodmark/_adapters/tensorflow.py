"""TensorFlow's allocator."""

from __future__ import annotations

import re

from floodmark._adapters import Adapter, Reading, require
from floodmark._adapters.cpu import CPUAdapter
from floodmark._run import warn


class TensorFlowAdapter(Adapter):
    backend = "tensorflow"
    collector = "stormlog.tensorflow.memory_tracker"
    sampling_source = "tf.config.experimental.get_memory_info"

    def __init__(self, device: str | None = None, or_cpu: bool = False) -> None:
        """With `or_cpu`, the CPU stands in for a GPU on a machine that has none."""
        tf = self.tf = require("tensorflow")
        if device is None:
            device = "/GPU:0" if tf.config.list_physical_devices("GPU") else "/CPU:0"
        parts = re.search(r"(?:^|[/:])([A-Za-z_]+)(?::(\d+))?$", str(device))
        if not parts:
            raise ValueError(f"{device!r} is not a device such as '/GPU:0'")
        self.device = device
        self._kind, self.device_id = parts[1].upper(), int(parts[2] or 0)
        if or_cpu and self._kind == "GPU" and not self._is_readable():
            warn("TensorFlow has no GPU: measuring the process's resident set")
            self.device, self._kind = "/CPU:0", "CPU"
        if self._kind == "CPU":
            self.on_host, self.device_id = True, -1
            self.sampling_source = CPUAdapter.sampling_source
            self.unavailable_reason = "TensorFlow keeps no memory counters for the CPU"

    def _is_readable(self) -> bool:
        try:
            self.read()
        except ValueError:
            if self.tf.config.get_visible_devices("GPU"):
                raise
            return False
        return True

    def read(self) -> Reading:
        if self.on_host:
            return CPUAdapter().read()
        info = self.tf.config.experimental.get_memory_info(f"{self._kind}:{self.device_id}")
        return Reading(allocated=info["current"], peak_allocated=info.get("peak"))

    def gpu_identity(self) -> tuple[int, str, str] | None:
        if self._kind != "GPU":
            return None
        # set_visible_devices() renumbers: a physical device's name keeps the driver's ordinal.
        visible = self.tf.config.get_visible_devices("GPU")
        if self.device_id >= len(visible):
            return None
        return int(visible[self.device_id].name.rpartition(":")[2]), "", ""

    def synchronize(self) -> None:
        wait = getattr(self.tf.test.experimental, "sync_devices", None)
        if wait and not self.on_host:
            wait()
