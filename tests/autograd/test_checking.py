"""`gradcheck` fails where it should."""

import numpy as np
import pytest
from gradient_tools import leaf

import tdispatch as td
from tdispatch.autograd import GradcheckError, gradcheck, gradgradcheck


def test_it_names_the_input_that_is_wrong_and_changes_none():
    a, b = leaf(), leaf()
    with pytest.raises(GradcheckError, match="input 1 is wrong in 3 of 9"):
        gradcheck(lambda a, b: a.__imul__(b.detach()), (a, b))
    assert (a.tolist(), a.grad, b.grad) == ([1, 2, 3], None, None)


@pytest.mark.parametrize(
    "wrong",
    [
        lambda x: x * x.detach(),
        lambda x: x.detach().numpy(),
        lambda x: x.sum().item(),
        lambda x: {"y": x.detach()},
        lambda x: (x, x.detach() * 1j),
    ],
)
def test_a_result_that_left_the_graph_fails(wrong):
    assert not gradcheck(wrong, leaf(), raise_exception=False)


def test_inputs_in_lists_and_dicts_are_checked():
    inputs = ([leaf()], {"w": leaf()})
    assert gradcheck(lambda xs, named: xs[0] * named["w"], inputs)
    with pytest.raises(GradcheckError, match="input 1"):
        gradcheck(lambda xs, named: xs[0] * named["w"].detach(), inputs)


def test_a_missing_conjugate_fails():
    z = leaf([1 + 2j])
    assert gradcheck(td.sin, z)
    assert not gradcheck(lambda z: z + (z.conj() - z).detach(), z, raise_exception=False)


def test_gradgradcheck_fails_on_a_wrong_second_derivative():
    def square(x):  # right in value and in slope
        return 2 * x * x.detach() - x.detach() ** 2

    assert gradcheck(square, leaf())
    assert not gradgradcheck(square, leaf(), raise_exception=False)
    assert not gradgradcheck(square, leaf(), (td.ones(3),), raise_exception=False)
    assert gradgradcheck(td.square, leaf(), td.ones(3))


def test_it_never_passes_for_want_of_anything_to_check():
    w = leaf()
    with pytest.raises(ValueError, match="not its argument"):
        gradcheck(lambda _: w * w.detach(), w)
    with pytest.raises(ValueError, match="at least one input"):
        gradcheck(td.sin, td.ones(3))
    with td.no_grad():
        assert not gradcheck(td.Tensor.detach, w, raise_exception=False)


def test_single_precision_is_pointed_out():
    with pytest.raises(GradcheckError, match="use float64"):
        gradcheck(td.exp, leaf(dtype="float32"))


@pytest.mark.parametrize("check", [gradcheck, gradgradcheck])
@pytest.mark.parametrize("fast_mode", [False, True])
@pytest.mark.parametrize(
    "changing",
    [
        lambda x: x[x > 1] ** 2,
        lambda x: x**2 if x[0] >= 1 else (x**2)[None],
        lambda x: [x**2] * (1 if x[0] >= 1 else 2),
        lambda x: x**2 if x[0] >= 1 else x**2 + 0j,
    ],
)
def test_a_function_whose_shape_changes_fails(check, fast_mode, changing):
    x = leaf([1.0])
    assert not check(changing, x, fast_mode=fast_mode, raise_exception=False)
    with pytest.raises(GradcheckError, match=r"input 0.*shapes of the outputs change") as caught:
        check(changing, x, fast_mode=fast_mode)
    assert caught.value.input == 0


def test_the_elements_that_do_not_move_keep_the_sign_of_their_zeros():
    signs = []
    assert gradcheck(lambda x: signs.append(np.signbit(x[1].item())) or x, leaf([1.0, -0.0]))
    assert signs == [True, True, True, False, True]


@pytest.mark.parametrize("check", [gradcheck, gradgradcheck])
def test_fast_mode_makes_as_many_calls_for_any_size(check):
    def calls(size):
        seen = []
        x = leaf(np.linspace(0, 1, size))
        assert check(lambda x: seen.append(x) or (td.sin(x), (x * x).sum()), x, fast_mode=True)
        return len(seen)

    assert calls(2) == calls(100_000)


@pytest.mark.parametrize("element", [0, 499, 999])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_fast_mode_finds_one_wrong_element_beside_a_larger_output(element, dtype):
    def f(a, b):
        return 1e4 * a * b, td.where(td.arange(1000) == element, b.detach(), b)

    inputs = leaf(np.ones(1000), dtype), leaf(np.ones(1000), dtype)
    with pytest.raises(GradcheckError, match=r"input 1 is wrong\. For output 1"):
        gradcheck(f, inputs, fast_mode=True)


@pytest.mark.parametrize(
    "wrong",
    [
        lambda z: z + (z.conj() - z).detach(),
        lambda z: z.detach() + (z - z.detach())[::-1],
        lambda z: z.detach().numpy(),
    ],
)
def test_fast_mode_finds_what_equal_weights_would_hide(wrong):
    assert not gradcheck(wrong, leaf([1j, 1j]), fast_mode=True, raise_exception=False)


@pytest.mark.parametrize("fast_mode", [False, True])
def test_empty_inputs_and_outputs_pass(fast_mode):
    inputs = leaf(), leaf([])
    assert gradcheck(lambda x, empty: (x[:0], x + empty.sum()), inputs, fast_mode=fast_mode)
    assert gradcheck(lambda x, empty: (), inputs, fast_mode=fast_mode)


@pytest.mark.parametrize("fast_mode", [False, True])
def test_nondet_tol_bounds_the_difference_between_two_passes(fast_mode):
    rng = np.random.default_rng(0)

    def noisy(x):
        y = x * x
        y.register_hook(lambda g: g * (1 + 1e-13 * rng.random()))
        return y

    assert gradcheck(noisy, leaf(), fast_mode=fast_mode)
    assert gradcheck(noisy, leaf(), fast_mode=fast_mode, nondet_tol=1e-11)
    for check in (gradcheck, gradgradcheck):
        assert check(td.square, leaf(), fast_mode=fast_mode, nondet_tol=0)
        with pytest.raises(GradcheckError, match="between two backward passes"):
            check(lambda x: noisy(x) ** 2, leaf(), fast_mode=fast_mode, nondet_tol=0)
