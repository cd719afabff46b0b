"""`no_grad` and `enable_grad`."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from gradient_tools import leaf

import tdispatch as td
from tdispatch import is_grad_enabled


def test_blocks_nest_and_survive_an_exception():
    x = leaf()
    with td.no_grad():
        assert not (x * 2).requires_grad
        with td.enable_grad():
            assert (x * 2).requires_grad
        with pytest.raises(KeyboardInterrupt), td.enable_grad():
            raise KeyboardInterrupt
        assert not is_grad_enabled()
    assert is_grad_enabled()


@pytest.mark.parametrize("decorator", [td.no_grad, td.no_grad()])
def test_a_decorated_function_may_recurse(decorator):
    @decorator
    def modes(depth):
        """Its own words."""
        return [*(modes(depth - 1) if depth else []), is_grad_enabled()]

    assert modes(2) == [False] * 3
    assert modes.__doc__ == "Its own words."
    assert is_grad_enabled()


def test_a_generator_has_the_mode_only_while_it_runs():
    seen = []

    @td.no_grad()
    def steps():
        try:
            sent = yield is_grad_enabled()
            with td.enable_grad():
                yield sent
                yield is_grad_enabled()
            yield is_grad_enabled()
        except KeyError:
            yield is_grad_enabled()
        finally:
            seen.append(is_grad_enabled())

    running = steps()
    assert (next(running), is_grad_enabled()) == (False, True)
    assert [running.send("sent"), next(running), next(running)] == ["sent", True, False]
    assert running.throw(KeyError) is False
    running.close()
    assert (seen, is_grad_enabled()) == ([False], True)


def test_coroutines_and_async_generators_have_the_mode_only_while_they_run():
    @td.no_grad()
    async def coroutine():
        await asyncio.sleep(0)
        return is_grad_enabled()

    @td.no_grad()
    async def stream():
        for _ in range(2):
            await asyncio.sleep(0)
            yield is_grad_enabled()

    async def main():
        assert (await coroutine(), is_grad_enabled()) == (False, True)
        assert [(inner, is_grad_enabled()) async for inner in stream()] == [(False, True)] * 2
        unfinished = stream()
        await anext(unfinished)
        await unfinished.aclose()
        return is_grad_enabled()

    assert asyncio.run(main())


def test_a_thread_starts_from_the_default_and_a_task_from_its_creator():
    async def ask():
        return is_grad_enabled()

    async def main():
        with td.no_grad():
            task = asyncio.create_task(ask())
        return await task

    with td.no_grad(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(is_grad_enabled).result()
    assert not asyncio.run(main())


def test_only_functions_can_be_decorated():
    with pytest.raises(TypeError, match="decorates a function"):
        td.no_grad()(dict)
