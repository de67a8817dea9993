"""What a fork and the interpreter's exit need of calls that run without the GIL."""

import contextlib
import ctypes
import os
import threading
import time

import gsyn._core as _core

_POLL_SECONDS = 0.001


class _Gate:
    """Surrounds each native call. A thread that forks or exits closes it, and waits for the other threads' calls.

    A child would inherit the locks that such a call holds, and a call that outlasts the interpreter aborts the process.
    The gate itself has no lock, so that a signal handler may use it.
    """

    def __init__(self) -> None:
        self._inside: set[int] = set()
        self._closers: set[int] = set()
        self._is_final = False

    def __enter__(self) -> None:
        try:
            self.check()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        self._inside.discard(threading.get_ident())

    def check(self) -> None:
        """Waits while another thread forks. A long call does this now and then."""
        thread = threading.get_ident()
        self._inside.add(thread)
        while self._closers and thread not in self._closers:
            if self._is_final:
                raise SystemExit  # Only daemon threads are left by then, and this ends one silently.
            self._inside.discard(thread)
            time.sleep(_POLL_SECONDS)
            self._inside.add(thread)

    def close(self, *, for_good: bool = False) -> None:
        self._is_final |= for_good
        self._closers.add(threading.get_ident())
        while self._inside - self._closers:
            time.sleep(_POLL_SECONDS)

    def open(self) -> None:
        if not self._is_final:
            self._closers.discard(threading.get_ident())

    def reset(self) -> None:
        self._inside.clear()
        self._closers.clear()
        self._is_final = False


gate = _Gate()

LOST_GPU = (
    "CUDA was in use before this process was forked, and cannot survive a fork; "
    'start the workers with multiprocessing.get_context("spawn")'
)
_cuda_has_started = False
_gpu_is_lost = False


def gpu_is_lost() -> bool:
    return _gpu_is_lost


def _driver_has_started() -> bool:
    """Whether gsyn or another library started it. To ask neither loads nor starts the driver."""
    with contextlib.suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
        return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)
    return False


def _before_fork() -> None:
    global _cuda_has_started
    gate.close()
    _cuda_has_started = _cuda_has_started or _driver_has_started()
    _core.end_openmp_threads()


def _in_child() -> None:
    global _gpu_is_lost
    _gpu_is_lost = _cuda_has_started
    gate.reset()
    _core.allow_leaks()


os.register_at_fork(before=_before_fork, after_in_parent=gate.open, after_in_child=_in_child)
