"""`make interface`: rewrites the stubs and the pinned list from what tdispatch exports now."""

import sys

from interface.listing import PINNED, broken_promises, interface
from interface.stubs import STUBS, stub_for

lines = interface()
if broken := broken_promises(lines):
    sys.exit(
        "Nothing was written, since these pinned lines have changed or gone:\n"
        + "".join(f"  {line}\n" for line in broken)
        + f"If they were never released, delete them from {PINNED.name} first."
    )
texts = {path: stub_for(module) for module, path in STUBS.items()}
for path, text in {**texts, PINNED: "\n".join(lines) + "\n"}.items():
    path.write_text(text, encoding="utf-8")
