"""Running the Python examples of the README and the manual, and following their links.

A page's ```python blocks run in order, as one program. A line `<!-- needs: cupy, torch -->` before
a block names the modules that it needs beyond the test environment's. Such a block is left out
where they are missing, so no unmarked block may depend on it.
"""

import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_BLOCK = re.compile(
    r"^(?:[ \t]*<!--\s*needs:(?P<needs>[^>]*)-->\s*\n)?"
    r"(?P<indent>[ \t]*)```python[ \t]*\n(?P<code>.*?)^(?P=indent)```",
    re.MULTILINE | re.DOTALL,
)
_FENCED = re.compile(r"^[ \t]*```.*?^[ \t]*```", re.MULTILINE | re.DOTALL)
_TARGET = re.compile(
    r'\]\(([^)\s]+)[^)]*\)|^\[[^]]+\]: +(\S+)|(?:src|href)="([^"]+)"', re.MULTILINE
)


class Block(NamedTuple):
    line: int  # of its first statement, from 0
    code: list[str]
    needs: tuple[str, ...]


def blocks(page: Path) -> list[Block]:
    text = page.read_text(encoding="utf-8")
    return [
        Block(
            text.count("\n", 0, match.start("code")),
            [line.removeprefix(match["indent"]) for line in match["code"].splitlines()],
            tuple((match["needs"] or "").replace(",", " ").split()),
        )
        for match in _BLOCK.finditer(text)
    ]


def run(
    page: Path, folder: Path, has: Callable[[str], bool] = lambda _module: False
) -> subprocess.CompletedProcess[str]:
    """Run a page in a fresh process in `folder`. A traceback has the page's line numbers."""
    lines: list[str] = []
    for block in blocks(page):
        if all(map(has, block.needs)):
            lines += [""] * (block.line - len(lines)) + block.code
    script = folder / f"{page.stem}_page.py"
    script.write_text("\n".join(lines), encoding="utf-8")
    paths = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return subprocess.run(
        [sys.executable, str(script)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, paths))},
        capture_output=True,
        text=True,
        check=False,
    )


def _prose(page: Path) -> str:
    return _FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    """Those that GitHub gives the headings. A repeated one gets -1, -2 and so on."""
    found: set[str] = set()
    for heading in re.findall(r"(?m)^#+ +(.*?) *$", _prose(page)):
        anchor = slug = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{slug}-{repeats}"
        found.add(anchor)
    return found


def broken_links(page: Path) -> list[str]:
    """The relative links and images whose file or heading is not there."""
    broken = []
    for match in _TARGET.finditer(re.sub(r"`[^`]*`", "", _prose(page))):
        link = urlsplit(match[match.lastindex])
        if link.scheme or link.netloc:
            continue
        target = page.parent / unquote(link.path) if link.path else page
        has_headings = link.fragment and target.suffix == ".md"
        if not target.exists() or (has_headings and link.fragment not in anchors(target)):
            broken.append(link.geturl())
    return broken
