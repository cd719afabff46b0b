"""The examples of the README and the manual run as they stand, and their links resolve."""

import pytest
from documents import PAGES, broken_links, run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_from_top_to_bottom(page, tmp_path):
    done = run(page, tmp_path)
    assert done.returncode == 0, done.stderr


def test_a_failing_example_is_reported_at_its_line_of_the_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Title\n```python\nx = 0\n```\n- item\n  ```python\n  1 / x\n  ```\n")
    done = run(page, tmp_path)
    assert "line 7" in done.stderr
    assert "ZeroDivisionError" in done.stderr


def test_a_marked_block_runs_only_where_all_that_it_needs_is_there(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("<!-- needs: a, b -->\n\n```python\nprint(1)\n```\n```python\nprint(2)\n```\n")
    assert run(page, tmp_path, {"a"}.__contains__).stdout.split() == ["2"]
    assert run(page, tmp_path, {"a", "b"}.__contains__).stdout.split() == ["1", "2"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_reaches_its_file_and_heading(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_a_broken_link_and_code_has_no_links(tmp_path):
    (tmp_path / "other.md").write_text("# Names\n## NumPy's `out=`\n## Names\n```\n# note\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n[a](#top) [`b`](other.md#numpys-out) [c](other.md#names-1) [d](https://x.invalid)\n"
        "`f[0](x)`\n```python\nf[0](x)\n```\n"
        "[e](gone.md) [f](#gone) [g](other.md#note) ![h](gone.png)\n"
    )
    assert broken_links(page) == ["gone.md", "#gone", "other.md#note", "gone.png"]
