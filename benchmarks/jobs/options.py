"""An Asian call's price and its Greeks, by Monte Carlo over a million paths of 12 fixings."""

from typing import Any

import numpy as np

from benchmarks.jobs.libraries import Array, Library, Run

PATHS, FIXINGS = 1_000_000, 12


def greeks(lib: Library) -> Run:
    xp = lib.xp

    def price(market: Array, shocks: Array) -> Array:
        spot, volatility, rate, expiry, strike = (market[i] for i in range(5))
        dt = expiry / FIXINGS
        drift, spread = (rate - 0.5 * volatility**2) * dt, volatility * xp.sqrt(dt)

        def step(state: Any, given: Any) -> Any:
            prices = state[0] * xp.exp(drift + spread * given[0])
            return (prices, state[1] + prices), ()

        (_, total), _ = lib.scan(step, (spot * xp.ones(PATHS), xp.zeros(PATHS)), (shocks,))
        gain = total / FIXINGS - strike
        return xp.exp(-rate * expiry) * xp.mean(xp.where(gain > 0, gain, 0))

    run, market = lib.jit(lib.value_and_grad(price)), lib.asarray([100, 0.2, 0.03, 1, 105])
    shocks = lib.asarray(np.random.default_rng(0).standard_normal((FIXINGS, PATHS)))
    return lambda: run(market, shocks)
