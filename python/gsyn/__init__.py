"""Layered spiking networks on a GPU or on the CPU."""

import sys
from pathlib import Path

# Under conda it brings that environment's newer C++ library, which PyTorch needs. _core would bring the system's.
import numpy  # noqa: F401

import gsyn._openmp  # noqa: F401

# isort: split
import gsyn._core as _core
from gsyn import ops
from gsyn._neo import spike_trains
from gsyn.pytorch import Neuron, from_torch
from gsyn.recordings import Trace
from gsyn.report import Report
from gsyn.simulation import Simulation

__all__ = ["Neuron", "Report", "Simulation", "Trace", "__version__", "from_torch", "ops", "prefix", "spike_trains"]
__version__: str = _core.version
_core.set_python_path([str(site) for site in sys.path])

prefix = Path(_core.__file__).parent
"""Has the headers and the library for CMAKE_PREFIX_PATH, and the shipped models in share/gsyn/params."""
