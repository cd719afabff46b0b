import gc
import weakref

import tdispatch as td
from tdispatch._core.autograd.graph import Node


def test_a_weak_reference_to_the_node_of_one_of_several_results_dies_with_it():
    sign, logarithm = td.linalg.slogdet(td.asarray([[2.0]], requires_grad=True))
    died = []
    (reference,) = (
        weakref.ref(node, died.append) for node in gc.get_referents(sign) if isinstance(node, Node)
    )
    del sign
    assert len(died) == 1
    assert reference() is None
    logarithm.backward(create_graph=True)
