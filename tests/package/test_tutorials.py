"""Follows each page of docs/tutorials in an empty folder. The page a-b.md has its result checked by test_a_b."""

import os
import re
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest
from conftest import PROGRAM, ROOT, output_of

TUTORIALS = ROOT / "docs" / "tutorials"
BLOCK = re.compile(r"^( *)```(\w*)([^\n]*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)


def statements_of(page):
    text = page.read_text()
    for block in BLOCK.finditer(text):
        language, body = block[2], textwrap.dedent(block[4])
        if title := re.search(r'title="(.+?)"', block[3]):
            yield f"Path({title[1]!r}).parent.mkdir(parents=True, exist_ok=True)"
            yield f"Path({title[1]!r}).write_text({body!r})"
        elif language == "python":
            # A traceback then has the page's line numbers.
            placed = "\n" * text.count("\n", 0, block.start(4)) + body
            yield f"exec(compile({placed!r}, {str(page)!r}, 'exec'), names)"
        elif language == "sh":
            commands = re.sub(r"^pip install.*", "", body, flags=re.MULTILINE)
            yield f"subprocess.run(['bash', '-euo', 'pipefail', '-c', {commands!r}], check=True)"
        elif language != "text":
            raise ValueError(f"{page.name}: a block of {language!r} is neither run nor saved")


def follow(page, then=""):
    """Returns what the page prints. Its files stay in the working folder, and the code `then` sees its variables.

    `python` blocks share one interpreter, each `sh` block has a bash of its own, a block with a title is saved as that
    file, and `text` blocks are what the reader should see.
    """
    start = ["import subprocess", "from pathlib import Path", "names = {'__name__': '__main__'}"]
    script = [*start, *statements_of(TUTORIALS / page), f"exec({textwrap.dedent(then)!r}, names)"]
    path = os.pathsep.join([str(Path(sys.executable).parent), str(PROGRAM.parent), os.environ["PATH"]])
    with tempfile.TemporaryFile("w+") as source:
        source.write("\n".join(script))
        source.seek(0)
        return output_of(sys.executable, "-u", "-", stdin=source, env=os.environ | {"PATH": path, "MPLBACKEND": "agg"})


def test_every_tutorial_has_a_check_of_its_result():
    unchecked = [page.name for page in TUTORIALS.glob("*.md") if f"test_{page.stem.replace('-', '_')}" not in globals()]
    assert unchecked == []


def test_a_page_is_followed_in_its_order_up_to_the_first_failure():
    page = Path("page.md").resolve()
    blocks = [
        '```yaml title="a/b.yaml"\nsaved\n```',
        "```python\nx = 1\nprint(x)\n```",
        "  ```sh\n  pip install nothing\n  cat a/b.yaml\n  ```",
        "```text\nshown\n```",
        "```python\nprint(x + 1)\n```",
    ]
    page.write_text("\n\n".join(blocks))
    assert follow(page, then="print(x + 2)") == "1\nsaved\n2\n3\n"
    page.write_text("```sh\nfalse\ntrue\n```")
    with pytest.raises(AssertionError, match="exit status 1"):
        follow(page)
