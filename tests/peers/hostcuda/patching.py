"""Putting replacements in the place of CuPy's bindings.

CuPy's Cython modules call the bindings through C pointers, which they read from the capsules in
`__pyx_capi__` when imported. Each capsule is pointed at a generated C function that calls the
Python replacement. Unlike a ctypes callback, that function lets exceptions through.
"""

import ctypes
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from .api import Api
from .compiling import build

_BRIDGE_PRELUDE = """
#include <stddef.h>
#include <stdint.h>
#define API extern "C" __attribute__((visibility("default")))
struct PyObject;
extern "C" {
extern PyObject _Py_NoneStruct;
PyObject* PyObject_CallFunction(PyObject*, const char*, ...);
long long PyLong_AsLongLong(PyObject*);
double PyFloat_AsDouble(PyObject*);
void Py_IncRef(PyObject*);
void Py_DecRef(PyObject*);
}
template <class T, class Convert> T unbox(PyObject* result, Convert convert, T on_error) {
  if (!result) return on_error;
  T value = convert(result);
  Py_DecRef(result);
  return value;
}
"""
_UNBOX = {  # by return type; the last argument is the value that makes Cython look for an error
    "PyObject *": "{}",
    "int": "unbox<int>({}, PyLong_AsLongLong, -1)",
    "unsigned int": "unbox<unsigned>({}, PyLong_AsLongLong, 0)",
    "intptr_t": "unbox<intptr_t>({}, PyLong_AsLongLong, 0)",
    "float": "unbox<float>({}, PyFloat_AsDouble, 0)",
}


def _capsule_api(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, *parameters)((name, ctypes.pythonapi))


def _bridge_source(name: str, signature: str, is_free: bool) -> str:
    """C source for `bridge_<name>`, and for `bind_<name>`, which sets the callable it calls."""
    result, _, parameters = signature.removesuffix(")").partition("(")
    result = "PyObject *" if "*" in result else result.strip()
    # Cython's own trailing parameters (a dispatch flag, optional arguments) are not passed on.
    types = [t for t in parameters.split(", ") if t != "void" and "__pyx_" not in t]
    codes = "".join("O" if "*" in t else "L" for t in types)
    declared = ", ".join(f"{t} a{i}" for i, t in enumerate(types))
    passed = "".join(f", a{i}" if "*" in t else f", (long long)a{i}" for i, t in enumerate(types))
    call = f'PyObject_CallFunction(target_{name}, "({codes})"{passed})'
    nothing = "(Py_IncRef(&_Py_NoneStruct), &_Py_NoneStruct)" if "*" in result else "0"
    body = nothing if is_free else _UNBOX[result].format(call)
    return (
        f"static PyObject* target_{name};\n"
        f"API void bind_{name}(PyObject* f) {{ Py_IncRef(target_{name} = f); }}\n"
        f"API {result} bridge_{name}({declared}) {{ return {body}; }}\n"
    )


def patch(modules: Sequence[ModuleType], api: Api) -> None:
    """Replace each binding that `api` has a method for, for both Python and Cython callers."""
    signature = _capsule_api("PyCapsule_GetName", ctypes.c_char_p)
    set_pointer = _capsule_api("PyCapsule_SetPointer", ctypes.c_int, ctypes.c_void_p)
    bindings = [
        (module, name, capsule)
        for module in modules
        for name, capsule in module.__pyx_capi__.items()
        if hasattr(api, name)
    ]
    sources = [
        _bridge_source(name, signature(capsule).decode(), name in api.FREE)
        for _, name, capsule in bindings
    ]
    bridge = build(_BRIDGE_PRELUDE + "".join(sources))
    for module, name, capsule in bindings:
        bridge[f"bind_{name}"](ctypes.py_object(getattr(api, name)))
        set_pointer(capsule, bridge[f"bridge_{name}"])
        setattr(module, name, getattr(api, name))
