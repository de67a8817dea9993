"""The command that pip installs. It stands outside the package, whose import would take longer than a short run."""

import os
import signal
import sys


def main() -> None:
    """Becomes the program, which lies beside its libraries, and tells it where NVIDIA's wheels may be."""
    program = os.path.join(os.path.dirname(__file__), "gsyn", "bin", "gsyn")
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    environment = {"GSYN_PYTHON_PATH": os.pathsep.join(sys.path), **os.environ}
    os.execve(program, [program, *sys.argv[1:]], environment)
