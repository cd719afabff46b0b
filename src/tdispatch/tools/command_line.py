"""`python -m tdispatch`, and the `tdispatch` script."""

import argparse
import fnmatch
import json
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

import tdispatch as td
from tdispatch.backends import discovery
from tdispatch.errors import did_you_mean
from tdispatch.library import registry
from tdispatch.library.operators import Operator
from tdispatch.library.text import Grid


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"tdispatch: {message}. See `{self.prog} --help`\n")


def _parser() -> argparse.ArgumentParser:
    def add_import(parser: argparse.ArgumentParser, dest: str) -> None:
        parser.add_argument(
            "--import", dest=dest, action="append", default=[], metavar="MODULE",
            help="import this module or .py file first, for its operators and backends",
        )  # fmt: skip

    parser = _Parser(prog="tdispatch", description="Look inside the dispatcher.")
    parser.add_argument("--version", action="version", version=f"tdispatch {td.__version__}")
    add_import(parser, "first_modules")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, run: object) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        command.set_defaults(run=run)
        add_import(command, "modules")
        return command

    ops = add_command("ops", _ops)
    ops.add_argument(
        "pattern", nargs="?", default="", metavar="PATTERN", help="part of a name, or a glob"
    )
    table = add_command("table", _table)
    table.add_argument("op", metavar="OP", help="such as add, core::add or img::blur.out")
    add_command("backends", _backends)
    bench = add_command("bench", _bench)
    bench.add_argument(
        "pattern",
        nargs="?",
        default="",
        metavar="PATTERN",
        help="only cases whose group or name has this",
    )
    bench.add_argument(
        "--json",
        nargs="?",
        const="-",
        metavar="FILE",
        help="write JSON there, or print it in place of the tables",
    )
    bench.add_argument("--plot", type=Path, metavar="FILE", help="draw a .png, .svg or .pdf")
    bench.add_argument(
        "--compare", type=Path, metavar="OLD.json", help="show each ratio beside an older one"
    )
    bench.add_argument(
        "--rounds", type=int, default=40, help="interleaved rounds for each case (default: 40)"
    )
    bench.add_argument(
        "--no-peers", action="store_true", help="leave out PyTorch, JAX and autograd"
    )
    return parser


def _ops(options: argparse.Namespace) -> None:
    """list the operators' schemas"""
    pattern, everything = options.pattern, registry.all_operators()
    found = [
        op
        for op in everything
        if pattern in op.name or any(fnmatch.fnmatchcase(name, pattern) for name in _names(op))
    ]
    if not found:
        known = {name for op in everything for name in _names(op)}
        raise ValueError(f"no operator matches {pattern!r}.{did_you_mean(pattern, sorted(known))}")
    print("\n".join(str(op.schema) for op in found))


def _names(op: Operator) -> tuple[str, ...]:
    return op.name, op.name.partition("::")[2]


def _table(options: argparse.Namespace) -> None:
    """show which kernel runs at each key"""
    name = options.op
    if "::" not in name:
        name = (
            name.replace(".", "_", 1) if name.startswith(("linalg.", "fft.", "special.")) else name
        )
        matches = [op.name for op in registry.all_operators() if _names(op)[1] == name]
        name = matches[0] if len(matches) == 1 else f"core::{name}"
    op = td.library.get_operator(name)
    print("\n\n".join(str(overload.table()) for overload in getattr(op, "_overloads", [op])))


def _backends(_options: argparse.Namespace) -> None:
    """list the backends, and why any of them does not work here"""
    rows = []
    for device_type in discovery.known_types():
        try:
            backend = discovery.find_device(device_type).backend
        except Exception as error:
            rows.append(
                (
                    device_type,
                    "",
                    "",
                    f"no: {_one_line(error).partition('available: ')[2] or _one_line(error)}",
                )
            )
        else:
            cls = backend.array_type
            array = f"{cls.__module__.partition('.')[0]}.{cls.__name__}" if cls else ""
            rows.append((device_type, backend.name, array, "yes"))
    print(Grid("", ("device", "key", "array", "works here"), rows))


def _bench(options: argparse.Namespace) -> None:
    """time calls and whole scripts beside NumPy and any installed peers"""
    from tdispatch.tools.bench import libraries, reports, suite
    from tdispatch.tools.bench.cases import CASES

    cases = [case for case in CASES if options.pattern in f"{case.group}: {case.name}"]
    if not cases:
        groups = ", ".join(map(repr, dict.fromkeys(case.group for case in CASES)))
        raise ValueError(f"no case matches {options.pattern!r}. The groups are {groups}")
    if options.rounds < 1:
        raise ValueError(f"--rounds must be at least 1, got {options.rounds}")
    # What can go wrong with a file is said now, and not after a minute's work.
    older = reports.read_ratios(options.compare) if options.compare else None
    for path in filter(None, (options.plot, options.json != "-" and options.json)):
        if Path(path).is_dir() or not os.access(Path(path).parent, os.W_OK):
            raise ValueError(f"can't write to {path}")
    if options.plot:
        reports.check_can_plot(options.plot)

    def progress(done: int, name: str) -> None:
        start, end = ("\r\033[K", "") if sys.stderr.isatty() else ("", "\n")
        print(f"{start}[{done}/{len(cases)}] {name}", end=end, file=sys.stderr, flush=True)

    report = suite.run_suite(
        cases, libraries.installed(not options.no_peers), options.rounds, progress
    )
    print("\r\033[K" * sys.stderr.isatty(), end="", file=sys.stderr)
    if options.json not in (None, "-"):
        Path(options.json).write_text(json.dumps(report, indent=1), encoding="utf-8")
    print(json.dumps(report, indent=1) if options.json == "-" else reports.as_text(report, older))
    if options.plot:
        reports.plot(report, options.plot)


def _import(module: str) -> None:
    path = Path(module)
    is_file = path.suffix == ".py"
    sys.path.insert(0, str(path.parent if is_file else Path.cwd()))  # as `python -m` would
    try:
        import_module(path.stem if is_file else module)
    except Exception as error:
        raise ValueError(f"can't import {module}: {type(error).__name__}: {error}") from error


def _one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status. A failure is one line on standard error."""
    options = _parser().parse_args(argv)
    try:
        for module in (*options.first_modules, *options.modules):
            _import(module)
        options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it at exit
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        print(f"tdispatch: {_one_line(error)}", file=sys.stderr)
        return 1
    return 0
