"""Running the Python examples of the README and the manual.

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

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_BLOCK = re.compile(
    r"^(?:[ \t]*<!--\s*needs:(?P<needs>[^>]*)-->\s*\n)?"
    r"(?P<indent>[ \t]*)```python[ \t]*\n(?P<code>.*?)^(?P=indent)```",
    re.MULTILINE | re.DOTALL,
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
