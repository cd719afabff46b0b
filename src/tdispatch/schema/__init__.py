"""The schema language: its model, its parser, and inference from annotations."""

from tdispatch.schema.inference import infer_schema
from tdispatch.schema.model import NO_DEFAULT, AliasInfo, Argument, Schema, Symbol, Type
from tdispatch.schema.parser import parse_schema

__all__ = [
    "NO_DEFAULT",
    "AliasInfo",
    "Argument",
    "Schema",
    "Symbol",
    "Type",
    "infer_schema",
    "parse_schema",
]
