from tdispatch.testing.draws import Draw
from tdispatch.testing.samples import Call, call, samples

_CASTINGS = ("no", "safe", "same_kind")


@samples("concat")
def _concat_call(draw: Draw) -> Call:
    shape, count = draw.shape(min_dims=not draw.mistake()), draw.integer(not draw.mistake(), 3)
    if draw.flag(0.2):
        return call([draw.array(None, draw.other_dtype()) for _ in range(count)], axis=None)
    axis = draw.axis(len(shape))
    shapes = [
        tuple(
            draw.integer(0, 3) if axis in (i, i - len(shape)) or draw.mistake() else side
            for i, side in enumerate(shape)
        )
        for _ in range(count)
    ]
    return call([draw.array(shape, draw.other_dtype()) for shape in shapes], axis=axis)


@samples("concatenate")
def _(draw: Draw) -> Call:
    args, kwargs = _concat_call(draw)
    is_valid = bool(args[0]) and all(x.ndim == 1 for x in args[0]) and kwargs["axis"] in (0, None)
    if is_valid:  # one mistake at a time
        kwargs |= {"dtype": draw.choice((None, draw.dtype)), "casting": draw.choice(_CASTINGS)}
    return call(*args, **kwargs)


@samples("stack")
def _(draw: Draw) -> Call:
    shape = draw.shape()
    arrays = [
        draw.array((*shape, 2) if draw.mistake() else shape, draw.other_dtype())
        for _ in range(draw.integer(not draw.mistake(), 3))
    ]
    if arrays and not shape and draw.flag():
        arrays.insert(draw.integer(0, len(arrays)), draw.number())
    return call(arrays, axis=draw.axis(len(shape) + 1))
