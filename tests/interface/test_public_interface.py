"""The public interface is as it was pinned, and documented."""

from types import GetSetDescriptorType, ModuleType

import pytest
from interface.listing import (
    MODULES,
    broken_promises,
    exports,
    interface,
    members,
    pinned,
    tensor_in_the_stub,
)

import tdispatch as td
from tdispatch.library.operators import OverloadPacket


def test_names_signatures_and_schemas_are_as_pinned():
    found = interface()
    assert broken_promises(found) == []
    assert found == pinned(), "there are new lines: run `make interface`"


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_a_namespace_holds_only_its_exports_and_its_own_submodules(module):
    others = {
        name: value
        for name, value in vars(module).items()
        if not name.startswith("_") and name not in module.__all__
    }
    for name, value in others.items():
        assert isinstance(value, ModuleType), name
        assert value.__name__ == f"{module.__name__}.{name}"


def test_the_tensors_stub_names_what_a_tensor_has():
    declared = set(tensor_in_the_stub())
    assert {name for name in declared if name[0] != "_"} == set(members(td.Tensor))
    assert declared - set(dir(td.Tensor)) <= {"__buffer__"}  # a name only since Python 3.12


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_every_public_name_has_a_docstring(module):
    missing = [] if module.__doc__ else [module.__name__]
    for name, value in exports(module).items():
        if isinstance(value, OverloadPacket) and value.__doc__ == str(value.schema):
            missing.append(name)  # which is what an operator without one shows
        elif (callable(value) or isinstance(value, ModuleType)) and not value.__doc__:
            missing.append(name)
        for key, member in members(value).items() if isinstance(value, type) else ():
            is_field = member is None or isinstance(member, GetSetDescriptorType)
            if not (member.__doc__ and member is not None):
                missing += [] if is_field and f"`{key}" in value.__doc__ else [f"{name}.{key}"]
    assert missing == []
