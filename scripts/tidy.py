"""Runs clang-tidy on what it has not passed before. scripts/lint calls it.

A source is checked when its own text is new. A new header is checked within one source that includes it. With --all, a
source is also checked when any header that it includes has changed.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"
# It outlasts the checkout, as ccache does.
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gsyn" / "clang-tidy"


@functools.cache
def direct_includes(file: Path) -> frozenset[Path]:
    names = re.findall(r'^#include ["<](.+)[">]', file.read_text(encoding="utf-8"), re.MULTILINE)
    folders = [file.parent, Path("include"), Path("src"), Path()]
    return frozenset(
        Path(os.path.normpath(folder / name)) for name in names for folder in folders if (folder / name).is_file()
    )


@functools.cache
def with_headers(source: Path) -> frozenset[Path]:
    found, unread = {source}, [source]
    while unread:
        more = direct_includes(unread.pop()) - found
        found |= more
        unread += more
    return frozenset(found)


@functools.cache
def settings() -> bytes:
    version = subprocess.run([CLANG_TIDY, "--version"], capture_output=True, check=True).stdout
    return version.splitlines()[0] + Path(".clang-tidy").read_bytes()


def mark_of(files: Iterable[Path]) -> Path:
    """The file that exists once these texts have passed."""
    digest = hashlib.sha256(settings())
    for file in sorted(files):
        digest.update(os.fsencode(file) + b"\0" + file.read_bytes() + b"\0")
    return PASSED / digest.hexdigest()


def due_sources(sources: list[Path], with_all_includers: bool) -> list[Path]:
    if with_all_includers:
        return [source for source in sources if not mark_of(with_headers(source)).exists()]
    new = {file for file in set().union(*map(with_headers, sources)) if not mark_of([file]).exists()}
    due = [source for source in sources if source in new]
    for header in sorted(new):
        if not any(header in with_headers(source) for source in due):
            includers = [source for source in sources if header in with_headers(source)]
            due.append(min(includers, key=lambda it: (it.stem != header.stem, header not in direct_includes(it))))
    return due


def check(source: Path, build: Path) -> bool:
    files = with_headers(source)
    marks = [mark_of(files), *(mark_of([file]) for file in files)]
    done = subprocess.run([CLANG_TIDY, "--quiet", f"-p={build}", source], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    for mark in marks:
        mark.touch()
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--build", type=Path, action="append", required=True, help="the first that has a file counts")
    parser.add_argument("sources", type=Path, nargs="+")
    arguments = parser.parse_args()
    builds: dict[Path, Path] = {}
    for build in arguments.build:
        for command in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
            builds.setdefault(Path(command["file"]).resolve(), build)
    sources = [source for source in arguments.sources if source.resolve() in builds]
    for source in sorted(set(arguments.sources) - set(sources)):
        print(f"not checked, since this machine cannot build it: {source}", file=sys.stderr)
    due = due_sources(sources, arguments.all)
    print(f"clang-tidy: {len(due)} of {len(sources)} sources are due", flush=True)
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda source: check(source, builds[source.resolve()]), due))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
