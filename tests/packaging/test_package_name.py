"""The project is not on PyPI, so nothing may send pip there for its name."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SUFFIXES = (".md", ".py", ".pyi", ".pyx", ".toml", ".txt")
FILES = [
    ROOT / "README.md",
    ROOT / "Makefile",
    ROOT / "pyproject.toml",
    *(
        path
        for folder in ("src/tdispatch", "docs", "examples", "benchmarks")
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in SUFFIXES
    ),
]
# With extras, with a version, or after an installer's command. A path or a URL is no such name.
BY_NAME = re.compile(
    r"\btdispatch(\[|[<>=~]=\d)"
    r"|\b(pip[3x]?|uv|conda) (install|download|wheel|add)\b[^`\n#]*[ '\"]tdispatch\b(?![-/.])",
    re.IGNORECASE,
)


@pytest.mark.parametrize(
    ("text", "by_name"),
    [
        ("pip install -U numpy tdispatch", True),
        ("It needs `tdispatch[plot]`", True),
        ("tdispatch>=0.1", True),
        ('pip install ".[dask]"', False),
        ("pip install ./tdispatch", False),
        ("`pip install .` installs tdispatch", False),
    ],
)
def test_a_name_is_told_from_a_path(text, by_name):
    assert bool(BY_NAME.search(text)) == by_name


def test_no_message_page_or_example_installs_it_by_name():
    texts = {path: path.read_text(encoding="utf-8") for path in FILES}
    assert any("pip install" in text for path, text in texts.items() if path.suffix == ".py")
    assert [path for path, text in texts.items() if BY_NAME.search(text)] == []


@pytest.mark.parametrize("path", [path for path in FILES if path.name == "pyproject.toml"])
def test_no_package_requires_it_by_name(path):
    file = tomllib.loads(path.read_text(encoding="utf-8"))
    lists = [
        file["build-system"]["requires"],
        file["project"].get("dependencies", []),
        *file["project"].get("optional-dependencies", {}).values(),
    ]
    names = {re.match(r"[\w.-]+", line)[0].lower() for lines in lists for line in lines}
    assert "tdispatch" not in names
