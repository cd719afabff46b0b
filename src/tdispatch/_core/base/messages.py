"""The words of the core's longer errors."""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from tdispatch._core.base.packages import package_of
from tdispatch.errors import AutogradError
from tdispatch.schema.model import Argument, Schema

_MOST_OVERLOADS = 6
_SIGNS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>",
}  # fmt: skip
# What PyTorch calls an argument, and what NumPy may call it.
_NUMPY_NAMES = {
    "dim": ("axis", "axes"),
    "dims": ("axes", "axis"),
    "keepdim": ("keepdims",),
    "dim1": ("axis1",),
    "dim2": ("axis2",),
    "unbiased": ("ddof",),
}
_BRIEF = reprlib.Repr()
_BRIEF.maxtuple, _BRIEF.maxlevel, _BRIEF.maxother = 12, 2, 60


def brief(value: Any) -> str:
    """A shape, some axes or an index as the caller gave it, unless that would fill the screen."""
    return _BRIEF.repr(value)


def describe(value: Any) -> str:
    """A value in a few words."""
    name = type(value).__name__
    if value is None:
        return "None"
    if isinstance(value, np.generic | bool | float | complex | str):
        return f"{name} {reprlib.repr(value)}"
    if isinstance(value, int):
        return f"{name} {value}" if value.bit_length() < 128 else f"a very large {name}"
    if isinstance(value, list | tuple):
        kinds = ", ".join(sorted({type(item).__name__ for item in value})[:3])
        return f"a {name} of {len(value)} ({kinds})" if value else f"an empty {name}"
    if not isinstance(value, type) and hasattr(value, "shape") and hasattr(value, "dtype"):
        grad = " that requires grad" if getattr(value, "requires_grad", False) is True else ""
        package = package_of(type(value).__module__)
        if name in ("Tensor", "ndarray") and package not in ("tdispatch", "numpy"):
            name = f"{package}.{name}"
        return f"{name} of shape {value.shape} and dtype {value.dtype}{grad}"
    return name


def numpy_spelling(keyword: str, names: Sequence[str]) -> str:
    """A sentence to append if this is PyTorch's name for one of `names`, and else nothing."""
    ours = [name for name in _NUMPY_NAMES.get(keyword, ()) if name in names]
    return f" PyTorch's {keyword!r} is spelled {ours[0]!r} here, as in NumPy." if ours else ""


def describe_mismatch(argument: Argument, value: Any) -> str:
    text = f"expects {argument.type} for argument '{argument.name}', got {describe(value)}"
    if argument.type.base != "Tensor":
        items = value if isinstance(value, list | tuple) else [value]
        if any(getattr(item, "requires_grad", False) is True for item in items):
            return f"{text}. Its gradient would be lost: pass .item() or .detach() if that is meant"
    elif "[" in argument.type:
        if not isinstance(value, list | tuple):
            return f"{text}. Pass a list or a tuple"
    elif value is None:
        return f"{text}. Only an argument of type Tensor? may be None"
    elif isinstance(value, list | tuple):
        return f"{text}. Make it a tensor with tdispatch.asarray(...)"
    elif argument.is_write and isinstance(value, np.ndarray):
        return f"{text}. An array that is written must be aligned and in native byte order"
    elif argument.is_write:
        return f"{text}. It is written, so it must be a tensor or an array"
    elif hasattr(value, "shape"):
        return f"{text}. No backend has this array type: see tdispatch.register_backend"
    return text


def binding_error(name: str, attempts: Sequence[tuple[Schema, str]]) -> TypeError:
    """The error for a call that fits none of the overloads, each with its reason."""
    if len(attempts) == 1:
        schema, reason = attempts[0]
        return TypeError(f"{schema.full_name} {reason}\n  schema: {schema}")
    lines = [f"the arguments fit no overload of {name}:"]
    lines += [f"  {schema}\n    {reason}" for schema, reason in attempts[:_MOST_OVERLOADS]]
    if len(attempts) > _MOST_OVERLOADS:
        lines.append(f"  and {len(attempts) - _MOST_OVERLOADS} more; call one by name to see why")
    return TypeError("\n".join(lines))


def moved_error(name: str, expected: object, found: object) -> ValueError:
    if expected == "meta":
        return ValueError(
            f"{name} was called on meta, but its kernel returned a tensor on {found}. Return a "
            "tdispatch.TensorSpec(shape, dtype), or a tensor made with device='meta'"
        )
    return ValueError(
        f"{name} was called on {expected}, but its kernel returned an array on {found}, and data "
        f"moves only when asked. Register a kernel for {expected}, or limit this one to the device "
        "types that it is written for, as in device_types='cpu'"
    )


def lost_write_error(name: str, argument: str, device: object) -> TypeError:
    return TypeError(
        f"{name} writes to '{argument}', but its kernel left that array as it was: on {device}, "
        "`+=` and the like make a new array. Register a kernel that takes Tensors, which can be "
        "written on every backend"
    )


def freed_error(label: str) -> AutogradError:
    return AutogradError(
        f"backward has passed through {label} before, and freed the values that it saved. "
        "Pass retain_graph=True to the earlier backward, or run the forward calls again"
    )


def changed_number_warning(slot: str) -> UserWarning:
    """`slot` is "iadd" for `+=`, and so on."""
    sign = _SIGNS[slot.removeprefix("i")]
    return UserWarning(
        f"`{sign}=` on an argument that was given as a number: here it is a 0-d tensor, so every "
        f"name for it sees the change, unlike in plain Python. Write `s = s {sign} k`"
    )


def no_diagonals_error(name: str, shape: tuple[int, ...]) -> ValueError:
    return ValueError(f"{name} takes a matrix or a stack of them, got shape {shape}")


def picked_copy_warning() -> UserWarning:
    return UserWarning(
        "this writes to a copy: `x[i]` with a 0-d tensor `i` is no view of x, as it is with an "
        "integer of NumPy's. To write to x, use x[int(i)] or x[i, j] = ...; or else x[i].copy()"
    )


def repeated_list_warning() -> UserWarning:
    return UserWarning(
        "a list times a 0-d tensor multiplies its elements, where an integer of NumPy's repeats "
        "the list. Write list * int(n) to repeat it, or make the list a tensor"
    )


def two_devices_error(op: str, name: str, device: Any, other_name: str, other: Any) -> ValueError:
    """Where a backend mixes with the CPU, a tensor on that is refused only for being written."""
    if "cpu" in (device, other) and (device.backend.mixes_with_cpu or other.backend.mixes_with_cpu):
        written, name, device = (
            (name, other_name, other) if device == "cpu" else (other_name, name, device)
        )
        return ValueError(
            f"{op} can't write to '{written}' on the CPU, since '{name}' is on {device}: beside "
            "such a tensor, those of the CPU are only read. Make a new one, as in x = x + y"
        )
    return ValueError(
        f"{op} expects its tensors on one device, but '{name}' is on {device} and "
        f"'{other_name}' is on {other}. Move one with .to_device(...)"
    )


def no_zeros_error(device: Any) -> AutogradError:
    return AutogradError(
        f"the gradient through an index is added into zeros, which {device} can't make. Register "
        f"kernels of zeros, add_ and scatter_add_ for {device.backend.name}, or index on the CPU"
    )
