"""The report of a simulation, as figures by name and as a page."""

import html
import json
import os
from pathlib import Path
from typing import Any

import gsyn._core as _core
from gsyn._output import Output
from gsyn._process import gate


class Report(dict[str, Any]):
    """What run.json holds. A notebook shows it as the page of `gsyn report`. A copy or a pickle is a plain dict."""

    def __init__(self, record: str, params: bytes, output: Output | None) -> None:
        super().__init__(json.loads(record))
        self._record, self._params = record, params
        self._output = output if self["steps"] > 0 else None

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def html(self) -> str:
        """The whole page. Its figures show what the probes have written by now."""
        folder = None if self._output is None else os.fsencode(self._output.own_path())
        with gate:
            page: bytes = _core.Simulation.report_html(self._record, self._params, folder)
        return page.decode(errors="replace")

    def _network_html(self) -> str:
        return str(_core.Simulation.network_html(self._record, self._params))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page as one file, which needs no other."""
        Path(path).expanduser().write_text(self.html(), encoding="utf-8")

    def _repr_html_(self) -> str:
        # Within such a frame, a bare fragment would lead to the notebook's own address.
        page = self.html().replace('<a href="#', '<a href="about:srcdoc#')
        return (
            '<div style="height:720px;resize:vertical;overflow:hidden">'
            f'<iframe title="gsyn report" sandbox style="width:100%;height:100%;border:0" srcdoc="{html.escape(page)}">'
            "</iframe></div>"
        )
