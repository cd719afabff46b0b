from contextlib import contextmanager

import array_api_strict
import numpy as np
import pytest
import scipy.special
from backends import libraries

import tdispatch as td


def toy(values, dtype=None):
    return td.asarray(values, dtype, device="toy")


@pytest.mark.parametrize(("name", "op"), [("sin", td.sin), ("sum", td.sum)])
def test_a_missing_function_is_named_with_its_operator_and_the_way_out(name, op):
    wanted = rf"core::{name}.*Toy has no .*{name}.*to_device\('cpu'\)"
    with (
        libraries.strict(overrides={name: None}),
        pytest.raises(td.MissingKernelError, match=wanted),
    ):
        op(toy([1.0]))


def test_a_dtype_that_the_library_lacks_is_refused_by_name():
    with libraries.strict():
        with pytest.raises(TypeError, match="Toy has no dtype float16"):
            toy([1], "float16")
        with pytest.raises(TypeError, match=r"core::sqrt: .* no dtype float16"):
            td.sqrt(toy([1], "int8"))


def test_a_transfer_that_narrows_is_refused():
    def narrowing(values):
        return array_api_strict.asarray(values.astype("float32"))

    with libraries.strict(from_host=narrowing), pytest.raises(TypeError, match="float32"):
        toy([1.0])


def test_two_devices_in_one_call_are_both_named():
    with libraries.strict(), pytest.raises(ValueError, match=r"on toy .* on cpu"):
        toy([1.0]) + np.ones(1)


def test_a_lazy_backend_says_why_it_has_no_shapes_from_values():
    with libraries.strict(lazy=True), pytest.raises(td.MissingKernelError, match="Toy is lazy"):
        td.nonzero(toy([1]))


@pytest.mark.parametrize("index", [3, [3], [-4], "on the device"])
def test_an_index_out_of_range_raises(index):
    with libraries.strict(), pytest.raises(IndexError, match="out of bounds"):
        toy([1, 2, 3])[toy([3]) if isinstance(index, str) else index]


def test_bounds_beyond_an_axis_and_spare_axes_are_numpys():
    huge, expected = 10**30, np.arange(6).reshape(2, 3)
    with libraries.strict():
        x = toy(expected)
        for index in np.s_[-huge:huge], np.s_[..., ::-huge], np.s_[None, 5:, 1], np.s_[:, 9:0:-1]:
            assert x[index].tolist() == expected[index].tolist()
        value = np.array([[[[8], [9]]]])
        x[None, :, None, 0], expected[None, :, None, 0] = toy(value), value
        assert x.tolist() == expected.tolist()


def test_an_in_place_call_hands_a_ufunc_its_target():
    class Spy:
        nin = 2

        def __call__(self, x1, x2, out):
            return np.add(x1, x2, out=out)

    with libraries.subclass(overrides={"add": Spy()}):
        x = toy([1.0])
        x += 2
        assert x.tolist() == [3]


def test_a_default_kernel_that_answers_from_the_host_is_refused():
    with libraries.strict(), td.library.Library("stray", "DEF") as lib:
        lib.define("erf(Tensor x) -> Tensor")
        erf = lambda x: scipy.special.erf(np.from_dlpack(x))  # noqa: E731
        lib.impl("erf", erf, "CompositeExplicitAutograd", arrays=True)
        with pytest.raises(ValueError, match=r"stray::erf .* on toy.* Register a kernel"):
            td.ops.stray.erf(toy([1.0]))


def test_an_undeclared_view_from_a_users_kernel_is_copied():
    with libraries.subclass(), td.library.Library("stray", "DEF") as lib:
        lib.define("reverse(Tensor x) -> Tensor")
        lib.impl("reverse", lambda x: x[::-1], "Toy", arrays=True)
        x = toy([1, 2])
        td.ops.stray.reverse(x)[0] = 9
        assert x.tolist() == [1, 2]


def test_each_call_runs_with_its_device_current():
    class Placed(np.ndarray):
        def __array_finalize__(self, _):
            self.place = current[-1]

    @contextmanager
    def guard(index):
        current.append(index)
        try:
            yield
        finally:
            current.pop()

    current = [0]
    with td.register_backend(
        "Toy",
        array_type=Placed,
        xp=np,
        from_host=lambda values: values.view(Placed),
        device_count=lambda: 2,
        current_device=lambda: current[-1],
        device_index=lambda array: array.place,
        guard=guard,
    ):
        x = td.asarray([1.0], device="toy:1")
        assert ((x + x).array.place, td.asarray(x.array).device, current) == (1, "toy:1", [0])
        assert x.to_device("toy").array.place == 0
        with pytest.raises(ValueError, match="no device toy:2"):
            x.to_device("toy:2")


@pytest.mark.parametrize(
    ("fields", "error", "text"),
    [
        ({"fallback": "gpu", "xp": np}, ValueError, "None or 'cpu'"),
        ({"fallback": "cpu"}, td.RegistrationError, "needs from_host"),
        ({"xp": object()}, TypeError, "Array API namespace"),
        ({"xp": np, "aliases": True}, td.RegistrationError, "needs shares_memory"),
        ({"move": 1}, TypeError, "move must be callable"),
    ],
)
def test_a_bad_declaration_registers_nothing(fields, error, text):
    with pytest.raises(error, match=text):
        td.register_backend("Toy", array_type=libraries.Opaque, **fields)
    with pytest.raises(ValueError, match="unknown device 'toy'"):
        toy([1])


def test_take_gives_c_order_along_any_axis_so_its_reshape_is_a_view():
    with libraries.strict():
        taken = td.take(td.ones((2, 3), device="toy"), td.asarray([2, 0]), axis=1)
        taken.reshape(-1)[1] = 5
        assert taken.tolist() == [[1, 5], [1, 1]]
