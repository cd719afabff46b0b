"""The base types of the schema language, and which defaults each one takes."""

from tdispatch.schema.model import Argument, Symbol, Type

# Types that mean the same here as another: there are no symbolic sizes.
SYNONYMS = {"SymInt": "int", "DeviceIndex": "int", "SymFloat": "float", "SymBool": "bool"}

# PyTorch's types that have no counterpart here. Any object passes for them.
OPAQUE = frozenset(
    {"Any", "ConstQuantizerPtr", "Layout", "MemoryFormat", "QScheme", "Storage", "Stream"}
)

_LITERALS: dict[str, tuple[type, ...]] = {
    "Tensor": (),
    "Generator": (),
    "ScalarType": (),
    "bool": (bool,),
    "int": (int,),
    "float": (int, float),
    "complex": (int, float, complex),
    "Scalar": (bool, int, float, complex),
    "str": (str,),
    "Dimname": (str,),
    "Device": (str,),
}

BASE_TYPES = frozenset(_LITERALS) | frozenset(SYNONYMS) | OPAQUE

_DTYPES = ["bool", "float16", "float32", "float64", "complex64", "complex128"] + [
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
]

# What the bare names stand for, by the type that takes them.
SYMBOLS: dict[str, dict[str, object]] = {
    "int": {"Mean": 1, "Sum": 2},
    "ScalarType": {name: name for name in _DTYPES}
    | {"half": "float16", "float": "float32", "double": "float64"}
    | {"short": "int16", "int": "int32", "long": "int64"}
    | {"cfloat": "complex64", "cdouble": "complex128"},
    "Layout": {"strided": "strided"},
    "MemoryFormat": {
        name: name for name in ("contiguous_format", "preserve_format", "channels_last")
    },
}


def canonical(base: str) -> str:
    return SYNONYMS.get(base, base)


def repeats_one(type_: Type) -> bool:
    """Whether one item may stand for this whole list, as 3 does for `int[2]`."""
    return type_.size is not None and "[" not in type_.element


def default_value(argument: Argument) -> object:
    """An argument's default, with what each bare name in it stands for."""

    def resolve(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(resolve, value))
        return SYMBOLS[canonical(argument.type.base)][value] if isinstance(value, Symbol) else value

    return resolve(argument.default)


def takes_default(type_: Type, value: object) -> bool:
    """Whether ``value`` may be the default of an argument of this type."""
    if type_.is_optional:
        return value is None or takes_default(type_.element, value)
    if type_.is_list:
        if not isinstance(value, tuple):
            return repeats_one(type_) and takes_default(type_.element, value)
        fits = type_.size in (None, 1, len(value)) or not value
        return fits and all(takes_default(type_.element, item) for item in value)
    base = canonical(type_)
    if isinstance(value, tuple):
        return base == "Any" and all(takes_default(type_, item) for item in value)
    if isinstance(value, Symbol):
        return value in SYMBOLS.get(base, ())
    return base == "Any" or type(value) in _LITERALS.get(base, ())
