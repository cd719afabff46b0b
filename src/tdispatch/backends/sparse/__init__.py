"""SciPy's sparse matrices, on the device `sparse`. `docs/sparse.md` is the manual.

It is registered as a user's backend would be. The one difference is that it comes in as built-ins
do, by a deferred registration, so `jit` and `checkpoint` trust its kernels only to compute.
"""

from contextlib import ExitStack

from tdispatch.backends.registration import by_type, giving_way, register_backend
from tdispatch.backends.sparse import arrays, built_ins, primitives
from tdispatch.library import Library, registry


def register() -> None:
    try:
        registry.deferred[primitives.NAMESPACE] = _register
        registry.load(primitives.NAMESPACE)
    finally:
        registry.deferred.pop(primitives.NAMESPACE, None)


def _register() -> None:
    with ExitStack() as undo:
        undo.enter_context(
            register_backend(
                "SparseCPU",
                array_type=arrays.Sparse,
                device_type="sparse",
                mixes_with_cpu=True,
                from_host=arrays.from_dense,
                to_host=arrays.to_dense,
                transfers_copy=True,
                normalize=arrays.normalized,
                restrict=primitives.restricted,
                metadata=arrays.layout_of,
                shares_memory=arrays.share_values,
                check_dtype=arrays.check_dtype,
                lazy=True,  # to look at its values would make it dense
                explicit=True,  # SciPy's own operators take a tensor for an ndarray
                way_out="make the tensor dense with .to_device('cpu')",
            )
        )
        library = undo.enter_context(Library(primitives.NAMESPACE, "FRAGMENT"))
        primitives.define(library)
        built_ins.register(library)
        giving_way[by_type["sparse"]] = undo.pop_all().close
