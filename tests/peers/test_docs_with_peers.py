"""The manual's examples that need another library, where that is installed."""

from importlib.util import find_spec

from documents import PAGES, blocks, run

import tdispatch as td


def has(module):
    if find_spec(module) is None:
        return False
    return module != "cupy" or "cuda" in td.backends.available()


def pytest_generate_tests(metafunc):
    """Every page that has a marked block. What is not installed leaves only that block out."""
    pages = [page for page in PAGES if any(block.needs for block in blocks(page))]
    metafunc.parametrize("page", pages or PAGES[:1], ids=lambda page: page.name)


def test_a_page_runs_with_its_marked_blocks(page, tmp_path):
    done = run(page, tmp_path, has)
    assert done.returncode == 0, done.stderr
