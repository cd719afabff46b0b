from tdispatch.testing.draws import Draw
from tdispatch.testing.samples import Call, call, samples


@samples("roll")
def _(draw: Draw) -> Call:
    x, count = draw.array(draw.shape(min_dims=1, max_dims=4)), draw.integer(1, 3)
    shifts = tuple(draw.integer(-5, 5) for _ in range(count + 2 * draw.mistake()))
    axes = tuple(draw.axis(x.ndim) for _ in range(count))
    return call(x, draw.choice((shifts, shifts[0])), axis=draw.choice((axes, axes, axes[0], None)))


@samples("tile")
def _(draw: Draw) -> Call:
    if draw.mistake():
        return call(draw.array(draw.shape(min_side=1)), (-1,))
    return call(
        draw.array(draw.shape(max_dims=2)), draw.choice((2, draw.shape(max_dims=2), (1, 2, 1)))
    )


@samples("repeat")
def _(draw: Draw) -> Call:
    x = draw.array(draw.shape(min_dims=1))
    axis = draw.axis(x.ndim) if draw.flag(0.7) else None
    size = x.size if axis is None else x.shape[axis % x.ndim]
    counts = [draw.integer(0, 2) for _ in range(size + 2 * draw.mistake())]
    return call(x, draw.choice((draw.integer(0, 3), [2], counts, counts)), axis=axis)


@samples("pad")
def _(draw: Draw) -> Call:
    x = draw.array(draw.shape(min_dims=1, max_dims=2 if draw.smooth else 3))
    most = 2 if draw.smooth else 7
    pairs = [(draw.integer(0, most), draw.integer(0, most)) for _ in range(x.ndim)]
    widths = -1 if draw.mistake() else draw.choice((1, pairs[0], pairs, pairs))
    if draw.flag(0.3):
        values = draw.array(draw.choice(((), (2,), (x.ndim, 2))), special=False)
        return call(x, widths, constant_values=draw.choice((2, values, values)))
    return call(x, widths, draw.choice(("constant", "edge", "reflect", "symmetric", "wrap")))
