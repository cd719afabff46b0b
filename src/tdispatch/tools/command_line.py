"""`python -m tdispatch`, and the `tdispatch` script."""

import argparse
import fnmatch
import json
import os
import sys
import textwrap
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import NoReturn

import tdispatch as td
from tdispatch._core.base.packages import package_of
from tdispatch._core.calls.dispatch import Operator
from tdispatch.backends import discovery
from tdispatch.errors import did_you_mean
from tdispatch.library import registry
from tdispatch.library.text import Grid
from tdispatch.tools.overloads import find_operator


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"tdispatch: {_one_line(message)}. See `{self.prog} --help`\n")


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

    def add_command(name: str, run: Callable[[argparse.Namespace], None]) -> Callable[..., object]:
        command = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        command.set_defaults(run=run)
        add_import(command, "modules")
        return command.add_argument

    pattern = {"nargs": "?", "default": "", "metavar": "PATTERN"}
    add = add_command("ops", _ops)
    add("pattern", **pattern, help="part of a name, or a glob")
    add = add_command("table", _table)
    add("op", metavar="OP", help="such as add, core::add or img::blur.out")
    add_command("backends", _backends)
    add = add_command("bench", _bench)
    add("pattern", **pattern, help="such as scripts or 'small: a + b'")
    add("--device", choices=("cpu", "cuda"), default="cpu", help="cuda has cases of its own")
    add("--json", nargs="?", const="-", metavar="FILE", help="write JSON there, or else print it")
    add("--plot", type=Path, metavar="FILE", help="draw a .png, .svg or .pdf")
    add("--compare", type=Path, metavar="OLD.json", help="show each ratio beside an older one")
    add("--without-targets", action="store_true", help="leave out each case's target ratio")
    add("--rounds", type=int, default=40, metavar="N", help="rounds for each case (default: 40)")
    add("--no-peers", action="store_true", help="leave out PyTorch, JAX, numexpr and autograd")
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
    op = find_operator(options.op)
    print("\n\n".join(str(overload.table()) for overload in getattr(op, "_overloads", [op])))


def _backends(_options: argparse.Namespace) -> None:
    """list the backends, and why any of them does not work here"""
    rows, reasons = [], []
    for device_type in discovery.known_types():
        try:
            backend = discovery.find_device(device_type).backend
        except Exception as error:
            rows.append((device_type, "", "", "no"))
            cause = error.__cause__  # says why, without naming the device again
            reason = _one_line(f"{type(cause).__name__}: {cause}" if cause else error)
            reasons.append(textwrap.fill(f"{device_type}: {reason}", 79, subsequent_indent="  "))
        else:
            rows.append((device_type, backend.name, _class_name(backend.array_type), "yes"))
    print(Grid("", ("device", "key", "array", "works here"), rows), *reasons, sep="\n\n")


def _class_name(cls: type | None) -> str:
    return f"{package_of(cls.__module__)}.{cls.__name__.rpartition('.')[2]}" if cls else ""


def _bench(options: argparse.Namespace) -> None:
    """time calls and scripts beside NumPy and installed peers"""
    from tdispatch.tools.bench import libraries, reports, suite
    from tdispatch.tools.bench.cases import CASES

    known, installed, device_name = CASES, libraries.installed, ""
    if options.device == "cuda":
        discovery.find_device("cuda")  # or it says what is missing
        from tdispatch.tools.bench import cuda

        known, installed, device_name = cuda.CASES, cuda.installed, f" with {cuda.device_name()}"
    cases = [case for case in known if options.pattern in f"{case.group}: {case.name}"]
    if not cases:
        groups = ", ".join(map(repr, dict.fromkeys(case.group for case in known)))
        raise ValueError(f"no case matches {options.pattern!r}. The groups are {groups}")
    if options.without_targets:
        cases = [case._replace(target=None) for case in cases]
    if options.rounds < 1:
        raise ValueError(f"--rounds must be at least 1, got {options.rounds}")
    # What can go wrong with a file is said now, and not after a minute's work.
    older = reports.read_ratios(options.compare) if options.compare else None
    for path in filter(None, (options.plot, options.json != "-" and options.json)):
        _check_can_write(Path(path))
    if options.plot:
        reports.check_can_plot(options.plot)

    erase = "\r\033[K" if sys.stderr.isatty() else ""

    def progress(done: int, name: str) -> None:
        line = f"{erase}[{done}/{len(cases)}] {name}"
        print(line, end="" if erase else "\n", file=sys.stderr, flush=True)

    try:
        report = suite.run_suite(cases, installed(not options.no_peers), options.rounds, progress)
        report["machine"] += device_name
    finally:
        print(erase, end="", file=sys.stderr, flush=True)
    # Files come first, so that a reader who closes the pipe loses none of them.
    if options.json not in (None, "-"):
        Path(options.json).write_text(json.dumps(report, indent=1), encoding="utf-8")
    if options.plot:
        reports.plot(report, options.plot)
    print(json.dumps(report, indent=1) if options.json == "-" else reports.as_text(report, older))


def _check_can_write(path: Path) -> None:
    if path.is_dir():
        raise ValueError(f"can't write to {path}: it is a folder")
    if not path.parent.is_dir():
        raise ValueError(f"can't write to {path}: there is no folder {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ValueError(f"can't write to {path}: permission denied")


def _import(module: str) -> None:
    """What lies beside it can be imported too, as under `python FILE` or `python -m MODULE`."""
    try:
        if module.endswith(".py"):
            _import_file(Path(module).resolve())
        else:
            sys.path.insert(0, os.getcwd())
            import_module(module)
    except (Exception, SystemExit) as error:
        raise ValueError(f"can't import {module}: {type(error).__name__}: {error}") from error


def _import_file(path: Path) -> None:
    """By its path, since another module may have its name."""
    if getattr(sys.modules.get(path.stem), "__file__", None) == str(path):
        return
    sys.path.insert(0, str(path.parent))
    spec = spec_from_file_location(path.stem, path)
    assert spec is not None
    assert spec.loader is not None
    module = module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)
    spec.loader.exec_module(module)


def _one_line(problem: object) -> str:
    return " ".join(str(problem).split()) or type(problem).__name__


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status. A failure is one line on standard error."""
    try:
        try:
            options = _parser().parse_args(argv)
            for module in (*options.first_modules, *options.modules):
                _import(module)
            options.run(options)
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it at exit
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        print(f"tdispatch: {_one_line(error)}", file=sys.stderr)
        return 1
    return 0
