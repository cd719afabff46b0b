from functools import partial

import array_api_strict
import numpy as np
import pytest
from backends import libraries, programs

import tdispatch as td

KINDS = {
    "strict": libraries.strict,
    "immutable": libraries.immutable,
    "aliasing": libraries.subclass,
    "aliasing, with a reshape that copies": partial(
        libraries.subclass, overrides={"reshape": lambda x, shape: np.reshape(x, shape).copy()}
    ),
    "opaque, by the host": partial(libraries.bare, fallback="cpu"),
    "writable, by the host": partial(libraries.bare, libraries.Writable, fallback="cpu"),
    "boxed, with shared arrays": partial(libraries.boxed, libraries.Opaque),
    "boxed, with copied arrays": partial(libraries.boxed, lambda a: libraries.Opaque(a.copy())),
    "boxed, with tensors": partial(libraries.boxed, lambda a: td.asarray(a, device="toy")),
    "partly by the host": partial(
        libraries.subclass, fallback="cpu", overrides=dict.fromkeys(["permute_dims", "add", "take"])
    ),
}
pytestmark = pytest.mark.filterwarnings("ignore:.*so it runs on the CPU")


@pytest.fixture(params=KINDS)
def device(request):
    with KINDS[request.param]():
        yield "toy"


def test_random_programs_of_views_and_writes_do_what_they_do_in_numpy(device):
    for seed in range(40):
        programs.check_program(device, seed)


def test_gradients_flow_through_views_and_writes(device):
    found = programs.gradient_through_writes(device)
    assert found.device == device
    assert found.tolist() == pytest.approx(programs.expected_gradient_through_writes())


@pytest.mark.parametrize("kind", [kind for kind in KINDS if not kind.startswith("boxed")])
def test_an_empty_out_is_resized(kind):
    with KINDS[kind]():
        out = td.empty(0, device="toy")
        assert td.add(td.ones(3, device="toy"), 1, out=out) is out
        assert out.tolist() == [2, 2, 2]


def test_writes_reach_the_base_through_every_kind_of_view(device):
    def script(xp, x):
        xp.flip(x, axis=0)[0] += 1
        xp.unstack(x, axis=1)[1][...] = 7
        xp.squeeze(xp.expand_dims(x, axis=0), axis=0)[0] *= 2
        xp.reshape(x[0, 0, ...], (1, 1))[...] = 9
        xp.reshape(x.T, (-1,))[0] = 5  # a copy
        return x.tolist()

    values = np.arange(6.0).reshape(2, 3)
    assert script(td, td.asarray(values, device=device)) == script(np, values)


def test_a_broadcast_view_follows_its_base_and_is_read_only(device):
    x = td.zeros(2, device=device)
    view = td.broadcast_to(x, (2, 2))
    x[1] = 3
    assert view.tolist() == [[0, 3], [0, 3]]
    with pytest.raises(ValueError, match="read-only"):
        view[0] = 1


def test_a_view_of_a_view_thousands_deep_is_written_and_read():
    with libraries.immutable():
        view = base = td.zeros(2, device="toy")
        for _ in range(3000):
            view = view[::-1]
        view[0] = 1
        base[1] = 2
        assert (view.tolist(), base.tolist()) == ([1, 2], [1, 2])


def test_a_write_that_the_owner_of_an_immutable_array_would_not_see_is_refused():
    with libraries.immutable():
        array = array_api_strict.zeros(2)
        with pytest.raises(TypeError, match="can't be changed in place"):
            td.add(array, 1, out=array)


def test_a_bare_array_that_cant_be_written_is_replaced_only_if_nothing_shares_it():
    with libraries.bare(), td.library.Library("bare", "DEF") as lib:

        @td.library.structured("bare::bump(Tensor x) -> Tensor", inplace=True, lib=lib)
        def bump(x):
            return td.TensorSpec(x.shape, x.dtype)

        @bump.register_kernel("toy", lib=lib, arrays=True)
        def _(x, *, out):
            out.values[...] = x.values + 1

        def empty(shape, dtype, *, device):
            return libraries.Opaque(np.empty(shape, dtype))

        td.library.impl("core::empty", "toy", empty, lib=lib)
        x = td.asarray([1], device="toy")
        td.ops.bare.bump_(x)
        other = x.detach()
        with pytest.raises(TypeError, match="set_at="):
            td.ops.bare.bump_(x)
        assert x.tolist() == other.tolist() == [2]


def test_a_write_to_the_parts_of_a_complex_tensor_arrives_or_is_refused():
    with libraries.subclass():
        z = td.asarray([1 + 2j], device="toy")
        z.imag[0] = 5
        assert z.tolist() == [1 + 5j]
    with libraries.immutable():
        z = td.asarray([1 + 2j], device="toy")
        with pytest.raises(ValueError, match="read-only"):
            z.imag[0] = 5


def test_the_strides_of_a_wrapped_array_decide_what_a_reshape_is():
    with libraries.subclass():
        array = np.zeros((2, 3)).view(libraries.Subclass)
        td.asarray(array.T).reshape(-1)[0] = 1
        td.asarray(array).reshape(-1)[1] = 2
        assert array.tolist() == [[0, 2, 0], [0, 0, 0]]


def test_a_new_tensor_has_nothing_of_a_freed_one_that_was_written():
    with libraries.immutable():
        ones = td.ones(3, device="toy")
        written = [ones + 1 for _ in range(50)]
        for tensor in written:
            tensor[0] = 9
        del written, tensor
        assert [fresh.tolist() for fresh in [ones + 2 for _ in range(50)]] == [[3, 3, 3]] * 50
