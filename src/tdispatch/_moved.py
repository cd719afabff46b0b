"""Pickles name a class or a function by its module. These are the names that released ones hold."""

import sys

from tdispatch import errors
from tdispatch._core.autograd import formulas, leaves
from tdispatch._core.base import context, keys
from tdispatch._core.calls import result_specs
from tdispatch._core.protocols import export
from tdispatch.library import entries, register_functions, shown_entries

# `pickle` imports `tdispatch` on its way to any of them, and then finds it here.
sys.modules.update(
    {
        "tdispatch._core.context": context,
        "tdispatch._core.escapes": export,
        "tdispatch._core.formulas": formulas,
        "tdispatch._core.keys": keys,
        "tdispatch._core.leaves": leaves,
        "tdispatch._core.outputs": result_specs,
        "tdispatch.backends.namespace": errors,
        "tdispatch.library.functions": register_functions,
    }
)
vars(entries).update(KernelInfo=shown_entries.KernelInfo, ShownEntry=shown_entries.ShownEntry)
