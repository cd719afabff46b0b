from typing import Any

class Buffer:
    kind: str
    input_name: str | None
    nbytes: int

class Form:
    name: str
    counts: tuple[int, ...]

class Step:
    form: Form
    def operands(self) -> list[tuple[Buffer, range, bool, bool]]: ...

class Call:
    function: Any
    op: Any
    reads: list[Buffer]

class Trace:
    steps: list[Any]  # each a Step or a Call, and after the passes also a Fused
