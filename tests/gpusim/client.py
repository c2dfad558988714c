"""NVML and CUDA through ctypes, for scripts inside the simulator. A failed call gives its code."""

import os  # noqa: F401
import struct
import subprocess
import sys
import threading  # noqa: F401
import time  # noqa: F401
import uuid
from ctypes import CDLL, byref, c_int, c_uint, c_void_p, create_string_buffer

nvml = CDLL("libnvidia-ml.so.1")
driver = CDLL("libcuda.so.1")
runtime = CDLL(None)
holders = []
sys.stdout.reconfigure(line_buffering=True)


def start_holder(*arguments):
    command = ["gpusim-hold", *map(str, arguments)]
    holders.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    return holders[-1]


def hold(*arguments):
    holder = start_holder(*arguments)
    holder.stdout.readline()
    return holder


def card(index):
    handle = c_void_p()
    return nvml.nvmlInit_v2() or nvml.nvmlDeviceGetHandleByIndex_v2(index, byref(handle)) or handle


def instance(parent, index):
    handle = c_void_p()
    return nvml.nvmlDeviceGetMigDeviceHandleByIndex(parent, index, byref(handle)) or handle


def nvml_uuid(handle):
    text = create_string_buffer(96)
    return nvml.nvmlDeviceGetUUID(handle, text, 96) or text.value.decode()


def memory(handle):
    """Total, free and used."""
    out = create_string_buffer(24)
    return nvml.nvmlDeviceGetMemoryInfo(handle, out) or struct.unpack("3Q", out)


def memory_v2(handle, version=0x02000028):
    """Total, reserved, free and used."""
    out = create_string_buffer(struct.pack("I", version), 40)
    return nvml.nvmlDeviceGetMemoryInfo_v2(handle, out) or struct.unpack("8x4Q", out)


def raw_list(handle, room, kind="Compute", suffix="_v3"):
    """The code, the count and the buffer."""
    count, out = c_uint(room), create_string_buffer(32 * room) if room else None
    code = nvml[f"nvmlDeviceGet{kind}RunningProcesses{suffix}"](handle, byref(count), out)
    return code, count.value, out


def entries(handle, kind="Compute"):
    code, count, out = raw_list(handle, 16, kind)
    return code or list(struct.iter_unpack("IQII", out.raw[: 24 * count]))


def processes(handle):
    found = entries(handle)
    return found if isinstance(found, int) else {pid: size for pid, size, *_ in found}


def offset_of_pid(handle, pid, suffix):
    """Where a process's entry starts, or None if the driver lacks that version of the call."""
    if not hasattr(nvml, "nvmlDeviceGetComputeRunningProcesses" + suffix):
        return None
    return raw_list(handle, 16, suffix=suffix)[2].raw.index(struct.pack("I", pid))


def cuda_uuids(call="cuDeviceGetUuid_v2"):
    count, device, out = c_int(), c_int(), create_string_buffer(16)
    driver.cuInit(0)
    driver.cuDeviceGetCount(byref(count))
    return [
        driver.cuDeviceGet(byref(device), ordinal)
        or driver[call](out, device)
        or str(uuid.UUID(bytes=out.raw))
        for ordinal in range(count.value)
    ]
