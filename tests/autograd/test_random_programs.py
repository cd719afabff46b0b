"""Seeded programs against finite differences of the same text on NumPy."""

import numpy as np
import pytest
from random_programs import OnNumPy, draw_inputs, on_tdispatch, program

import tdispatch as td
from tdispatch.autograd import grad


def along(gradients, direction):
    return sum(
        (g * td.asarray(d, device=g.device)).sum()
        for g, d in zip(gradients, direction, strict=True)
    )


def check(seed, device):
    source, point = program(seed), draw_inputs(seed)
    u, v, h = draw_inputs(seed + 10**6), draw_inputs(seed + 10**7), 1e-4
    reference = OnNumPy(source)

    def moved(s, t):
        return reference(*(x + s * i + t * j for x, i, j in zip(point, u, v, strict=True)))

    value = moved(0, 0)
    slope = (moved(1e-6, 0) - moved(-1e-6, 0)) / 2e-6
    curvature = (moved(h, h) - moved(h, -h) - moved(-h, h) + moved(-h, -h)) / (4 * h * h)

    inputs = [td.asarray(x, device=device, requires_grad=True) for x in point]
    loss = on_tdispatch(source, *inputs) + sum((x * x * 0).sum() for x in inputs)
    assert loss.item() == pytest.approx(value, abs=1e-10), source
    first = along(grad(loss, inputs, create_graph=True), u)
    assert first.item() == pytest.approx(slope, rel=1e-6, abs=1e-6), source
    second = along(grad(first, inputs, retain_graph=True), v)
    assert second.item() == pytest.approx(curvature, rel=1e-4, abs=1e-4), source
    loss.backward()  # without a graph, the engine edits gradients in place
    assert np.isclose(along([x.grad for x in inputs], u).item(), slope, 1e-6, 1e-6), source


def test_first_and_second_derivatives_match_finite_differences(device):
    for seed in range(80) if device == "cpu" else range(80, 88):
        check(seed, device)
