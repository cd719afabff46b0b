"""`make build` compiles what is stale."""

import runpy

from documents import ROOT


def test_a_module_depends_on_the_headers_that_its_headers_include():
    with_includes = runpy.run_path(str(ROOT / "setup.py"))["with_includes"]
    core = ROOT / "src" / "tdispatch" / "_core"
    found = with_includes([str(core / "threads" / "parts.h")])
    assert {str(core / "threads" / "nests.h"), str(core / "base" / "work.h")} <= set(found)
    assert len(found) == len(set(found))
