from tdispatch.testing.cases import Call, call, samples
from tdispatch.testing.draws import Draw


@samples("roll")
def _(draw: Draw) -> Call:
    x, count = draw.array(draw.shape(min_dims=1, max_dims=4)), draw.integer(1, 3)
    shifts = tuple(draw.integer(-5, 5) for _ in range(count + 2 * draw.mistake()))
    axes = tuple(draw.axis(x.ndim) for _ in range(count))
    return call(x, draw.choice((shifts, shifts[0])), axis=draw.choice((axes, axes, axes[0], None)))
