"""Rows of text that read well in a terminal and in a notebook."""

from collections.abc import Sequence

from tdispatch._core.base.locking import locked


class Grid:
    """A title, a header and rows. The columns at the positions in `right` are set flush right."""

    def __init__(
        self,
        title: str,
        header: Sequence[str],
        rows: Sequence[Sequence[str]],
        right: Sequence[int] = (),
    ) -> None:
        self.title, self.header, self.rows, self.right = title, header, rows, right

    def __repr__(self) -> str:
        rows = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = [
            "  ".join(
                cell.rjust(width) if i in self.right else cell.ljust(width)
                for i, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        ]
        return "\n".join([self.title, *lines] if self.title else lines)

    def _repr_html_(self) -> str:
        with locked():  # so that no child is forked with half a module
            from html import escape

        sides = ("left", "right")

        def line(tag: str, cells: Sequence[str]) -> str:
            return "".join(
                f'<{tag} style="white-space:pre;text-align:{sides[i in self.right]}">'
                f"{escape(cell)}</{tag}>"
                for i, cell in enumerate(cells)
            )

        body = "".join(f"<tr>{line('td', row)}</tr>" for row in self.rows)
        title = f"<p><code>{escape(self.title)}</code></p>" if self.title else ""
        head = f"<thead><tr>{line('th', self.header)}</tr></thead>"
        return f"{title}<table>{head}<tbody>{body}</tbody></table>"


def duration(seconds: float) -> str:
    """Three digits and a unit."""
    rounded = float(f"{seconds:.3g}")
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if abs(rounded) >= size:
            value = round(rounded / size, 2)
            return f"{value:.{(abs(value) < 100) + (abs(value) < 10)}f} {unit}"
    return f"{rounded * 1e9:.0f} ns"
