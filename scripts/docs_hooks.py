"""MkDocs hooks that bring the files which the manual links to outside docs/ into its site.

Links are written for the repository, so that they work in a checkout. Each linked file or folder becomes a page under
repository/, and the README becomes the home page. A link to nothing stays broken, and MkDocs reports it.
"""

import posixpath
import re
from pathlib import Path
from urllib.parse import unquote

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).resolve().parents[1]
# Code is matched too, so that what looks like a link within it is left alone.
CODE_OR_LINK = re.compile(r"(?P<fence>`+).*?(?P=fence)|\]\((?P<path>[^):#\s]+)(?P<anchor>#[^)\s]*)?\)", re.DOTALL)
LANGUAGES = {".cpp": "cpp", ".cu": "cuda", ".hpp": "cpp", ".py": "python", ".yaml": "yaml"}


def place_in_site(path: str) -> str:
    if path == "README.md":
        return "index.md"
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return f"repository/{path.removesuffix('.md')}.md"


def as_markdown(path: str) -> str:
    source = ROOT / path
    if source.is_dir():
        entries = sorted(entry for entry in source.iterdir() if not entry.name.startswith((".", "__")))
        names = [f"[{e.name}]({source.name}/{e.name})" if e.suffix in LANGUAGES else e.name for e in entries]
        body = "\n".join(f"- {name}" for name in names)
    elif source.suffix == ".md":
        return source.read_text(encoding="utf-8")
    else:
        body = f"````{LANGUAGES.get(source.suffix, 'text')}\n{source.read_text(encoding='utf-8')}\n````"
    return f"---\nsearch: {{exclude: true}}\n---\n\n# {path}\n\n{body}\n"


def relinked(path: str) -> tuple[str, list[str]]:
    """Returns a file's page with its links as the site needs them, and the files outside docs/ that they name."""
    outside = []

    def relink(match: re.Match[str]) -> str:
        if not match["path"]:
            return match[0]
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), unquote(match["path"])))
        if not target.startswith(("docs/", "../", "/")) and (ROOT / target).exists():
            outside.append(target)
        link = posixpath.relpath(place_in_site(target), posixpath.dirname(place_in_site(path)) or ".")
        return f"]({link}{match['anchor'] or ''})"

    return CODE_OR_LINK.sub(relink, as_markdown(path)), outside


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = [f"docs/{file.src_uri}" for file in files.documentation_pages() if file.src_uri != "index.md"]
    waiting = ["README.md", "CHANGELOG.md", *pages]
    seen = set(waiting)
    while waiting:
        path = waiting.pop()
        text, outside = relinked(path)
        waiting += set(outside) - seen
        seen.update(outside)
        if file := files.get_file_from_path(place_in_site(path)):
            file.content_string = text
        else:
            files.append(File.generated(config, place_in_site(path), content=text, inclusion=InclusionLevel.NOT_IN_NAV))
    return files
