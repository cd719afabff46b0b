"""The compiled core. It knows no operator by name, and no array library but NumPy.

A class with methods has `@cython.binding(False)`. Otherwise Cython would take any object for
`self`, as in `KeySet.below(None, "Mode")`.
"""
