"""Whole jobs, as users write them, on tdispatch, JAX and PyTorch: `python -m benchmarks.jobs`.

A job takes a `Library` and returns a function of no arguments, which does the work once. There is
one source for all libraries, and `libraries.py` has all in which they differ.
"""

from collections.abc import Callable
from functools import partial

from benchmarks.jobs import cart_pole, digits, fitting, heat, molecules, options, process, sampling
from benchmarks.jobs.libraries import Library, Run

JOBS: dict[str, Callable[[Library], Run]] = {
    "Hamiltonian Monte Carlo": sampling.chain,
    "Lennard-Jones, 8 atoms": partial(molecules.dynamics, side=2, steps=100),
    "Lennard-Jones, 512 atoms": partial(molecules.dynamics, side=8, steps=10),
    "cart-pole, an iteration": cart_pole.iteration,
    "cart-pole, Hessians": cart_pole.hessians,
    "least squares": fitting.least_squares,
    "Gaussian process, 50": partial(process.gradient, n=50),
    "Gaussian process, 1,000": partial(process.gradient, n=1000),
    "digits, dense": partial(digits.epoch, network=digits.DENSE),
    "digits, convolutional": partial(digits.epoch, network=digits.CONVOLUTIONAL),
    "digits, attention": partial(digits.epoch, network=digits.ATTENTION),
    "digits, per-example gradients": digits.per_example,
    "heat, adjoint on 512²": heat.adjoint,
    "heat, forward on 2048²": heat.forward,
    "an option's Greeks": options.greeks,
}
