import pickle

import numpy as np
import pytest

import tdispatch as td

ONES = np.ones(2)


@pytest.mark.parametrize(
    ("returns", "value", "words"),
    [
        ("Tensor", None, "a Tensor, but its kernel returned None"),
        ("Tensor", 1.0, "a Tensor, but its kernel returned float 1.0"),
        ("Tensor", (ONES, ONES), "a Tensor, but its kernel returned a tuple of 2"),
        ("Tensor", td.TensorSpec((2,), np.float64), "a Tensor, but"),
        ("()", ONES, "nothing, but its kernel returned ndarray"),
        ("(Tensor, Tensor)", ONES, "a tuple of 2 results, but"),
        ("(Tensor, Tensor)", (ONES,) * 3, "a tuple of 2 results, but"),
        ("(Tensor, Tensor)", None, "a tuple of 2 results, but"),
        ("(Tensor, int)", (ONES, 0.5), "int as result 1, but"),
        ("Tensor[]", ONES, r"Tensor\[\], but"),
        ("Tensor[]", [ONES, None], r"Tensor\[\], but"),
        ("Tensor[2]", [ONES], r"Tensor\[2\], but"),
    ],
)
def test_what_a_kernel_returns_is_checked_against_the_schema(define, returns, value, words):
    op = define(f"f() -> {returns}", lambda: value)
    with pytest.raises(TypeError, match=f"{op.name} returns {words}"):
        op()


@pytest.mark.parametrize("value", [np.array(["a"]), np.datetime64("2020"), np.ma.array([1.0])])
def test_an_array_that_can_be_no_tensor_is_refused_with_the_operators_name(define, value):
    op = define("f() -> Tensor", lambda: value)
    with pytest.raises(TypeError, match=f"{op.name}: what its kernel returned"):
        op()


def test_results_come_in_one_form(define):
    returned = [np.float32(2), (ONES,), None, np.int8(3), (1, 2), (1, 2)]
    op = define("f() -> (Tensor, Tensor[], Tensor?, float, int[], Any?)", lambda: returned)
    scalar, tensors, *others = op()
    assert (type(scalar), scalar.shape, scalar.dtype) == (td.Tensor, (), np.float32)
    assert [type(tensors), type(tensors[0])] == [list, td.Tensor]
    assert repr(others) == "[None, 3.0, [1, 2], (1, 2)]"


def test_named_results_are_a_named_tuple_that_pickles(define):
    result = define("f() -> (int index, int count)", lambda: (1, 2))()
    assert (result.index, result.count) == result == pickle.loads(pickle.dumps(result)) == (1, 2)
    assert define("g() -> (int from, int to)", lambda: (1, 2))() == (1, 2)


@pytest.mark.parametrize("arrays", [False, True])
def test_a_written_result_is_the_argument_itself(define, lib, x, arrays):
    op = define("f(Tensor(a!) x) -> Tensor(a!)", lambda x: x, arrays=arrays)
    assert op(x) is x
    lib.impl("f", lambda x: None, "CPU", arrays=arrays)
    assert op(x) is x
    lib.impl("f", lambda x: x + 1, "CPU", arrays=arrays)
    with pytest.raises(TypeError, match="the 'x' that it fills"):
        op(x)


def test_the_arrays_of_a_written_list_come_back_as_its_tensors(define, x):
    (result,) = define("f(Tensor(a!)[] xs) -> Tensor(a!)[]", lambda xs: xs, arrays=True)([x])
    assert result is x


def test_a_fresh_array_is_returned_without_a_copy(define):
    made = np.ones(3)
    assert np.shares_memory(define("f() -> Tensor", lambda: made)().numpy(), made)


@pytest.mark.parametrize("kernel", [lambda xs: xs[0], lambda xs: xs[0][::-1]])
def test_an_undeclared_alias_is_no_way_to_change_a_saved_value(define, leaf, kernel):
    factor = td.asarray(np.array([4.0, 5.0, 6.0]))
    product = td.sum(leaf * factor)
    define("f(Tensor[] xs) -> Tensor", kernel, arrays=True)([factor])[...] = 0
    product.backward()
    assert leaf.grad.tolist() == [4, 5, 6]


@pytest.mark.parametrize("returns", ["(Tensor, Tensor)", "Tensor[]"])
@pytest.mark.parametrize("second", [lambda a: a, lambda a: a[::-1]])
def test_two_results_share_no_memory_unseen(define, returns, second):
    def kernel():
        a = np.ones(2)
        return a, second(a)

    first, other = define(f"f() -> {returns}", kernel)()
    first[...] = 0
    assert other.tolist() == [1, 1]


def test_a_declared_view_shares_its_arguments_memory(define, x):
    define("f(Tensor(a) x) -> Tensor(a)", lambda x: x[1:], arrays=True)(x)[...] = 0
    assert x.tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    "key", ["", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional"]
)
@pytest.mark.parametrize(
    ("returns", "pack"), [("Tensor", lambda a: a), ("(int, Tensor[])", lambda a: (0, [a]))]
)
def test_a_kernel_on_arrays_for_all_backends_moves_no_data_to_the_host(
    define, box, x, key, returns, pack
):
    op = define(f"f(Tensor x) -> {returns}", lambda x: pack(np.zeros(x.shape)), key, arrays=True)
    op(x)
    with pytest.raises(ValueError, match=r"called on box, but .* on cpu.*device_types='cpu'"):
        op(box([1.0]))


def test_a_factory_on_arrays_for_all_backends_keeps_to_the_device_that_was_asked_for(define, box):
    def make(n: int, device) -> np.ndarray:
        return np.zeros(n)

    op = define("f(int n, Device device) -> Tensor", make, "CompositeExplicitAutograd")
    assert op(2, "cpu").tolist() == [0, 0]
    with pytest.raises(ValueError, match="called on box"):
        op(2, "box")


def test_data_moves_where_a_device_argument_or_the_backends_own_kernel_says_so(define, box):
    asked = define("f(Tensor x, Device to) -> Tensor", lambda x, to: x.values, "", arrays=True)
    own = define("g(Tensor x) -> Tensor", lambda x: x.values, "Box", arrays=True)
    assert asked(box([1.0]), "cpu").device == own(box([1.0])).device == "cpu"


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (1, 0, 3, 2)])
def test_results_share_no_memory_whoever_seems_to_own_it(define, x, order):
    def kernel(x):
        whole = np.zeros(4)
        parts = [whole, *(np.frombuffer(memoryview(whole))[i:] for i in (0, 3)), np.zeros(4)]
        return [parts[i] for i in order]

    results = define("f(Tensor x) -> Tensor[]", kernel)(x)
    for result in results:
        result += 1
    assert {value for result in results for value in result.tolist()} == {1}
