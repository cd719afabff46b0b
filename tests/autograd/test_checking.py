"""`gradcheck` fails where it should."""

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
