"""The process's CPU count, and glibc allocator settings."""

import ctypes
import math
import os
import platform
from pathlib import Path

_CGROUP_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_GLIBC = ctypes.CDLL("libc.so.6") if platform.libc_ver()[0] == "glibc" else None
# Parameter numbers of mallopt(3).
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def get_cpu_count() -> int:
    """Return the number of CPUs that the affinity mask and the cgroup v2 quota allow."""
    cpu_count = os.process_cpu_count() or 1
    if _CGROUP_CPU_QUOTA.is_file():
        quota, period = _CGROUP_CPU_QUOTA.read_text().split()
        if quota != "max":
            return min(cpu_count, math.ceil(int(quota) / int(period)))
    return cpu_count


def configure_malloc() -> None:
    """Limit glibc to one arena per CPU, and allocate large blocks with mmap.

    By default each thread's arena retains the memory of the largest image that it has decoded.
    """
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, get_cpu_count())
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 8 * 2**20)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)


def release_memory() -> None:
    """Return the arenas' free pages to the operating system."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
