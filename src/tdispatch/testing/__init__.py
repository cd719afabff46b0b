"""Seeded sample calls of every built-in, and the checks that run on them.

The project's own tests, the backends' conformance suite and the benchmarks all walk the registry
with these. `import tdispatch` does not import this package.
"""
