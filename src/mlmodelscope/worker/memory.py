"""The worker's own memory."""

import ctypes
import resource
import sys

_RUSAGE_UNIT = 1 if sys.platform == "darwin" else 1024


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RUSAGE_UNIT


def return_freed_memory() -> None:
    """Loading leaves as much freed memory in glibc's heap as the weights take."""
    if sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
