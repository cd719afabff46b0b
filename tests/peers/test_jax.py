import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from backends import programs
from peers.processes import python
from replays import assert_program_replays, replayed, warmed

import tdispatch as td
from tdispatch.tools.bench import scanned_scripts, scripts


def on_jax(values, dtype="float32"):
    return td.asarray(values, dtype, device="jax")


@pytest.fixture(autouse=True)
def narrow():
    with jax.enable_x64(False):
        yield


@pytest.mark.parametrize(
    "call",
    [
        lambda: td.asarray(np.ones(2), device="jax"),
        lambda: td.zeros(2, device="jax"),
        lambda: td.arange(2, device="jax"),
        lambda: on_jax([1]).astype("float64"),
        lambda: on_jax([1]) * np.float64(2),
        lambda: on_jax([1], "int32") / 2,
        lambda: td.sum(on_jax([1], "int32")),
        lambda: td.argmax(on_jax([1])),
    ],
)
def test_64_bits_are_refused_without_the_switch_and_kept_with_it(call):
    with pytest.raises(TypeError, match="jax_enable_x64"):
        call()
    with jax.enable_x64(True):
        result = call()
        assert result.dtype.itemsize == result.array.dtype.itemsize == 8


def test_wide_data_from_before_the_switch_went_off_is_not_narrowed():
    with jax.enable_x64(True):
        x = on_jax([1 + 1e-12], "float64")
    with pytest.raises(TypeError, match="jax_enable_x64"):
        td.greater(x, 1)


def test_indexing_and_its_gradient_need_no_64_bits():
    x = on_jax([1, 2, 3]).requires_grad_()
    td.sum(x[[0, 0, -1]] * x[on_jax([1], "int32")]).backward()
    assert (x.grad.dtype, x.grad.tolist()) == ("float32", [4, 5, 2])


def test_promotion_is_numpys():
    with jax.enable_x64(True):
        assert (on_jax([1], "int32") + on_jax([1])).dtype == "float64"


def test_an_index_out_of_range_raises_where_it_has_a_value():
    x, index = on_jax([1, 2]), on_jax([2], "int32")
    for call in (lambda: x[index], jax.jit(lambda: x[index]), jax.jit(lambda: x[[2]])):
        with pytest.raises(IndexError, match="out of bounds"):
            call()


def loss(w, x):
    h = td.tanh(x @ w)
    h[0] *= 2
    return td.sum(h[[0, 0, 1]] ** 2)


def test_a_function_of_tensors_and_its_gradient_run_under_jit():
    traces = []

    @jax.jit
    def step(w, x):
        traces.append(w)
        return td.autograd.value_and_grad(loss)(w, x)

    w, x = np.float32([0.1, -0.2]), np.float32([[1, 2], [3, 4]])
    for scale in (1, 2):
        value, gradient = step(on_jax(w * scale), on_jax(x))
        h = np.tanh(x @ w * scale)
        assert (value.device, gradient.device) == ("jax", "jax")
        assert value.item() == pytest.approx(h**2 @ [8, 1], rel=1e-5)
        assert gradient.tolist() == pytest.approx((2 * h * (1 - h**2) * [8, 1]) @ x, rel=1e-5)
    assert len(traces) == 1


def test_tracers_are_arrays_of_the_backend_under_any_transformation():
    def f(a):
        return td.sum(td.sin(a) * a).array

    a = np.float32([0.5, 1])
    np.testing.assert_allclose(jax.jit(jax.grad(f))(a), np.cos(a) * a + np.sin(a), rtol=1e-6)
    np.testing.assert_allclose(jax.vmap(f)(jnp.asarray(a)), np.sin(a) * a, rtol=1e-6)


def test_jit_loses_no_write_and_no_gradient_and_moves_no_data():
    def bump(x):
        x += 1
        return x

    x = on_jax([1])
    with pytest.raises(TypeError, match="would not see this write"):
        jax.jit(bump)(x)
    assert jax.jit(lambda x: bump(x.copy()))(x).tolist() == [2]
    with pytest.raises(td.AutogradError, match="detach"):
        jax.jit(td.sin)(x.requires_grad_())
    with pytest.raises(TypeError, match="to_device"):
        jax.jit(td.sin)(td.ones(1))


def test_a_view_that_is_read_under_jit_keeps_no_tracer():
    x = on_jax([1, 2])
    view = x[::-1]
    x[0] = 5
    assert jax.jit(lambda: view + 1)().tolist() == [3, 6]
    assert view.tolist() == [2, 5]


def test_random_programs_of_views_and_writes_do_what_they_do_in_numpy():
    with jax.enable_x64(True):
        for seed in range(12):
            programs.check_program("jax", seed)


def test_gradients_flow_through_views_and_writes_under_jit():
    with jax.enable_x64(True):
        found = jax.jit(lambda: programs.gradient_through_writes("jax"))()
        assert found.tolist() == pytest.approx(programs.expected_gradient_through_writes())


def test_several_devices_are_told_apart():
    program = """
import jax, tdispatch as td
x = td.ones(2, "float32", device="jax:1")
for y in (x, x + 1, x[[0]], td.ones(2, "float32", device="jax").to_device("jax:1")):
    assert (y.device, y.array.device) == ("jax:1", jax.devices()[1])
assert x.to_device("jax:0").array.device == jax.devices()[0]
assert td.asarray(x.array).device == "jax:1"
"""
    done = python("-c", program, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2")
    assert done.returncode == 0, done.stderr


def test_assignment_by_indices_has_a_gradient_without_x64():
    x = td.asarray([1, 2, 3], "float32", "jax", requires_grad=True)
    y = x * 1
    y[td.asarray([0, 0], "int32", "jax")] = x[:2] * 2
    assert td.autograd.grad(y.sum(), x)[0].tolist() == [0, 3, 1]


@pytest.mark.parametrize("name", ["rk4", "kalman", "n_body", "network", "chain"])
def test_a_scanned_script_has_the_gradient_that_ours_replays(name):
    script = getattr(scripts, name)
    arrays = scripts.arrays_for(script)
    with jax.enable_x64():
        expected = jax.jit(jax.grad(partial(getattr(scanned_scripts, name), jax)))(*arrays)
    jitted = warmed(td.grad(partial(script, td)), *arrays)
    np.testing.assert_allclose(replayed(jitted, *arrays), expected, rtol=1e-9)


@pytest.mark.parametrize("seed", range(2))
def test_writes_views_and_gradients_are_replayed(seed):
    with jax.enable_x64(True):
        assert_program_replays(seed, "jax")


def test_hyp2f1_is_nan_where_jaxs_series_does_not_converge():
    x = td.asarray(np.float32([-0.5, -3]), device="jax")
    a, b, c = np.float32([0.5, 1.5, 3.5])
    inside, outside = td.special.hyp2f1(a, b, c, x).tolist()
    assert inside == pytest.approx(td.special.hyp2f1(a, b, c, -0.5).item(), rel=1e-5)
    assert np.isnan(outside)
    assert td.special.hyp2f1(np.float32(-1), b, c, x)[1].item() == pytest.approx(1 + 3 * b / c)


def doubled(tree):
    return {"twice": tree["x"] * 2}


def test_a_function_is_compiled_ahead_of_time_and_its_shapes_are_evaluated():
    tree = {"x": on_jax([1, 2])}
    assert jax.jit(doubled).lower(tree).compile()(tree)["twice"].tolist() == [2, 4]
    shapes = jax.eval_shape(doubled, tree)
    assert jax.tree.structure(shapes) == jax.tree.structure(doubled(tree))
    assert (shapes["twice"].shape, shapes["twice"].dtype) == ((2,), "float32")
    assert jax.eval_shape(td.sum, td.empty(3, "float32", device="meta")).shape == ()


@pytest.mark.parametrize(
    "leaf",
    [
        object(),
        "text",
        3,
        True,
        10**30,
        np.ones(2),
        np.array(["a"]),
        jax.ShapeDtypeStruct((2,), "int8"),
    ],
)
def test_a_tree_is_rebuilt_around_any_leaf(leaf):
    structure = jax.tree.structure([on_jax([1])])
    leaves, again = jax.tree.flatten(structure.unflatten([leaf]))
    assert (again, leaves[0] is leaf) == (structure, True)


def test_mapping_over_tensors_gives_the_function_their_arrays_on_any_device():
    tree = {"here": td.asarray(np.float32([1, 2])), "there": on_jax([3])}
    found = jax.tree.map(lambda array: array * 2, tree)
    assert [(x.device, x.tolist()) for x in found.values()] == [("cpu", [2, 4]), ("jax", [6])]
    moved = jax.tree.map(lambda array: td.asarray(array, device="jax"), tree)
    assert {x.device for x in moved.values()} == {tree["there"].device}
    assert jax.tree.map(lambda array: array.shape, tree) == {"here": (2,), "there": (1,)}
    assert jax.tree.map(lambda array: array.size, tree) == {"here": 2, "there": 1}
    with pytest.raises(td.AutogradError, match="detach"):
        jax.tree.map(np.negative, found["here"].requires_grad_())


@pytest.mark.parametrize(("device", "values"), [("dask", [1.0, 2]), ("cpu", 2.0)])
def test_a_tensor_from_a_map_can_be_written_and_mapped_again(device, values):
    on_jax([1])
    x = jax.tree.map(lambda array: array * 2, td.asarray(values, device=device))
    x -= 1
    assert jax.tree.map(lambda array: array + 0, x).tolist() == (np.array(values) * 2 - 1).tolist()


def test_a_jax_array_that_no_tensor_can_hold_is_refused():
    with pytest.raises(TypeError, match="bfloat16"):
        jax.tree.map(lambda array: array.astype(jnp.bfloat16), on_jax([1]))


def test_a_traced_index_that_is_out_of_range_reaches_no_other_row():
    def read_and_write(x, i, j):
        changed = x.copy()
        changed[i, j] = on_jax([7, 8, 9])
        return x[i, j], changed

    indices = on_jax([0, 1, 1], "int32"), on_jax([2, -3, -1], "int32")
    read, changed = jax.jit(read_and_write)(on_jax([[1, 2], [3, 4]]), *indices)
    np.testing.assert_equal(read.tolist(), [np.nan, np.nan, 4])
    assert changed.tolist() == [[1, 2], [3, 9]]
    assert np.isnan(jax.jit(lambda x, i: x[i])(on_jax([1, 2]), on_jax(2**32 - 1, "uint32")).item())


def test_a_write_by_indices_makes_nothing_else_of_its_targets_size():
    def write(x, i):
        x = x.copy()
        x[i] = on_jax([1, 2])
        return x

    steps = jax.make_jaxpr(write)(td.zeros(1000, "float32", device="jax"), on_jax([5, 5], "int32"))
    assert "f32[1000]" in str(steps)
    assert not re.search(r"(i32|bool)\[1000\]", str(steps))


def test_a_system_with_no_right_side_has_an_empty_solution():
    assert td.linalg.solve(on_jax([[[2]], [[3]]]), on_jax(np.ones((2, 1, 0)))).shape == (2, 1, 0)


def test_the_profiler_waits_for_jax_and_takes_tracers():
    x = on_jax(np.ones((700, 700)))
    with td.profile() as profile:
        assert (x @ x @ x).array.is_ready()
        jax.jit(td.sin)(x)
    assert profile.table().splitlines()[0].endswith("; waiting for JAX")
