"""The kinds of table entry: how a Python function, a C function or a shape rule is called."""
