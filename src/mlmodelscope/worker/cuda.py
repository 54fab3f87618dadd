"""What NVIDIA's driver says of the GPU, whichever framework uses it."""

import ctypes


def count_gpus() -> int:
    driver, count = _driver(), ctypes.c_int()
    driver.cuInit(0)
    driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value


def is_lost() -> bool:
    """After a failed assertion or a stray address in a kernel, every later call of this process fails."""
    driver, context = _driver(), ctypes.c_void_p()
    if driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) or driver.cuCtxPushCurrent_v2(context):
        return True
    status = driver.cuCtxSynchronize()
    driver.cuCtxPopCurrent_v2(ctypes.byref(context))
    return bool(status)


def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")
