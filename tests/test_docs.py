"""The examples of the README and the manual run as they stand."""

import pytest
from documents import PAGES, run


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
