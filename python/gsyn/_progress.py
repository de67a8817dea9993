"""The progress bar of long steps."""

import multiprocessing
import sys
import threading
import time
from typing import Any

import gsyn._core as _core

_QUIET_SECONDS = 0.5


def _in_notebook() -> bool:
    """A notebook's workers and threads do not count, since their bars would overwrite each other."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return (
        hasattr(shell, "kernel")
        and multiprocessing.parent_process() is None
        and threading.current_thread() is threading.main_thread()
    )


def _new_bar(done: int, total: int) -> Any:
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        monitor_interval = 0  # Its thread would stay, and make a later fork unsafe.

    # A notebook shows standard error in red.
    file = sys.stdout if _in_notebook() else sys.stderr
    return Bar(initial=done, total=total, unit=" steps", file=file, mininterval=0.25, miniters=0)


class Progress:
    """Follows one call of `step`. Unless it is asked for, a short call has no bar, so a loop of them stays cheap."""

    def __init__(self, core: _core.Simulation, count: int, wanted: bool | None) -> None:
        self._core, self._count, self._wanted = core, count, wanted
        self._first = core.steps_done()
        self._due = time.monotonic() + (0 if wanted else _QUIET_SECONDS)
        self._bar: Any = None

    def show(self) -> None:
        if self._wanted is False or time.monotonic() < self._due:
            return
        self._wanted = self._wanted or _in_notebook()
        if not self._wanted:
            return
        steps, figures = self._core.progress()
        if self._bar is None:
            self._bar = _new_bar(steps - self._first, self._count)
        self._bar.set_postfix_str(figures, refresh=False)
        self._bar.update(steps - self._first - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self.show()
            self._bar.close()
