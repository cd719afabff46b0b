"""Calls of NumPy's functions that several operators answer, as text, and their arguments."""

import numpy as np

_RNG = np.random.default_rng(16)
ARRAYS = {
    "s": np.array(0.37),
    "v": np.array([0.6, -1.4, 2.7, 1.2, -0.3]),
    "u": np.array([1.3, 0.4, -2.2]),
    "w": np.array([0.7, 2.1, 1.1, 3.4, 1.6]),  # positive
    "t": np.array([-1.7, -0.2, 1.1, 2.3, 4.4]),  # rising
    "m": _RNG.uniform(-3, 3, (3, 5)),
    "a": _RNG.uniform(-2, 2, (3, 3)) + 4 * np.eye(3),
    "c": _RNG.uniform(-3, 3, (2, 3, 4)),
    "g": np.array([[1.3, np.nan, -2.1, 0.4], [np.nan, 2.2, np.nan, 0.7], [3.1, -0.6, 1.7, 2.4]]),
    "z": np.array([1.1 + 0.5j, -0.4 + 2.2j, 0.8 - 1.3j]),
    "i": np.array([2, 0, 1, 2, 2]),
    "k": np.array([True, False, True, True, False]),
}

# Under `vmap` each of these gives what a loop gives.
MAPPED = """
atleast_1d(s); atleast_1d(s, v); atleast_2d(v); atleast_2d(s, m); atleast_3d(s, v, m, c)
array_split(v, 3); array_split(m, [1, 9], -1); split(c, 2, 2); split(v, [-1, 3]); hsplit(v, [2])
hsplit(c, 3); vsplit(m, 3); dsplit(c, [1]); fliplr(c); flipud(m); rot90(m); rot90(c, 2, (2, 1))
rot90(c, -1, (0, 2)); rot90(m, 4); rollaxis(c, 2); rollaxis(c, 0, 3); rollaxis(c, 0, -1)
reshape(c, (4, -1), order="F"); copy(m, "F"); diagflat(m[:2, :2], -1)
hstack([v, s, 1]); hstack((m, a)); hstack(m); hstack([u, u], dtype=complex); vstack([v, m])
vstack((s, 2)); dstack([m, m]); dstack([v, w]); column_stack([u, m, [1, 2, 3]]); append(m, s)
append(m, [v], 0); append(v, []); block([[a, m], [u, v]]); block([s, v, 2]); block([[[s]], [[1]]])
stack([v, w], -1, dtype=complex); block(m)
delete(v, 1); delete(m, [0, -1], 1); delete(c, np.s_[::2]); delete(v, [True, False] * 2 + [True])
insert(v, 2, s); insert(m, 1, u, 1); insert(v, [0, 5, 2], u); insert(m, [1], u[:, None], 1)
insert(v, -1, u); insert(c, np.s_[1:3], 7); resize(u, (2, 4)); resize(m, 4); resize(v[:0], 2)
pad(m, 2, "mean"); pad(m, (1, 2), "maximum", stat_length=2); pad(v, 1, "minimum")
pad(m, ((0, 1), (2, 1)), "median", stat_length=(3, 2)); pad(m, 2, "linear_ramp", end_values=(s, 2))
pad(v, 2, "reflect", reflect_type="even"); pad(v, (0, 3), "linear_ramp")
take(v, [7, -9], mode="wrap"); take(m, i + 3, 1, mode="clip"); choose(i, [v, w, s])
choose(i + 2, m, mode="wrap"); choose([0, 9], [u[:2], s], mode="clip")
select([v > 1, v < 0], [m, w], s); select([k], [v]); select([k, ~k], [1, s])
unravel_index(i + (v > 1), (2, 3)); unravel_index(i + (v > 1), (3, 2), order="F")
sum(m, where=k); sum(m, 1, initial=s, keepdims=True); prod(m, 0, where=k, initial=2)
max(m, 1, where=k, initial=-9); amin(m, initial=s); amax(m[:0], 0, initial=s); min(v, initial=0)
mean(m, 1, where=k); var(m, 1, ddof=1, where=k); std(m, where=k, keepdims=True)
sum(s, 0, initial=1)
std(m, 0, mean=v[None]); all(m, 0, where=k); any(m > 1, 1, where=k)
nansum(g); nansum(g, 0, initial=1); nanprod(g, 1); nanmax(g, 1); nanmin(g); nanmean(g, 0)
nanmax(g, 0, initial=1, where=k[:4]); nanmean(g, (0, 1), keepdims=True); nanvar(g, 1, ddof=1)
nanstd(g, 0); nanstd(z); nanargmax(g, 1); nanargmin(g); nancumsum(g); nancumprod(g, 1); nansum(v)
nanmean(m, 1); nanvar(m, correction=1); nanmax(v); nanmedian(g, 1); nanmedian(g)
nanquantile(g, [0.2, 0.9], 1); nanpercentile(g, 35, 0, keepdims=True); median(v); median(c, (0, 2))
median(m, 0, keepdims=True); median(s); quantile(v, s); quantile(c, [[0, 0.3], [0.55, 1]], 1)
percentile(m, 30); percentile(c, [10, 60], (2, 0), keepdims=True); quantile(v, 1)
sort(m, kind="quicksort"); argsort(m, 0, "heapsort"); sort_complex(v); lexsort((v, i))
partition(v, (0, 1, 2, 3)); argpartition(m, (0, 1), 0); lexsort(c, 0)
ptp(m); ptp(c, 1, keepdims=True); average(m); average(m, 1, w); average(v, weights=w, returned=True)
average(c, (1, 0), a[:, :2], True, keepdims=True); average(m, 0, returned=True)
cov(m); cov(v); cov(v, w, bias=True); cov(m, rowvar=False, ddof=0); cov(z, u); cov(m, aweights=w)
cov(m, v, fweights=[1, 2, 1, 3, 1], aweights=w); cov(m.T, v, False); corrcoef(m); corrcoef(v, w)
corrcoef(z, u); corrcoef(v); bincount(i, v, 4); bincount(i + (v > 1), minlength=5); digitize(v, t)
digitize(m, t[::-1], True); histogram(v, 3, (-1, 2), weights=w); histogram(m, t, density=True)
histogram(m, 4); histogram(v, 3, weights=w, density=True); histogram_bin_edges(v, 2)
histogram2d(v, t, 2, weights=w); histogramdd(m.T, (2, 1, 3), density=True)
histogram(v, [v.min() - 1, 0, v.max() + 1], density=True); choose(i % 2, [1.5, v])
clip(v, 0, 1, out=zeros_like(m)); einsum("ij->j", m, out=zeros_like(v))
written(add.at, m, [2, -1], v); written(fmax.at, c, (1, [0, -3]), v[:4])
histogramdd([v, w], [t, 2], [None, (0, 4)]); isin(v, v[:2], True)
interp(m, t, v); interp(s, t, w); interp(m, t, v, s, 7); interp(v, u, z, period=2.5)
interp(v, [1], [2]); gradient(v); gradient(m); gradient(m, s, axis=1, edge_order=2)
gradient(m, 2, t); gradient(c, u, axis=1, edge_order=2); trapezoid(v); trapezoid(m, t)
trapezoid(m, dx=s, axis=0); trapezoid(m, u, axis=0); trapezoid(m, m * m); ediff1d(m, s, u)
unwrap(3 * v); unwrap(m, period=2.0, axis=0); unwrap(3 * v, 9)
convolve(v, u); convolve(u, v, "valid"); convolve(v, u[:2], "same"); convolve(z, v, "same")
convolve(s, u); correlate(v, w); correlate(v, z, "full"); correlate(z[:2], v, "same")
correlate(v, u[:2], "same"); correlate(z, v); lib.stride_tricks.sliding_window_view(v, 2)
lib.stride_tricks.sliding_window_view(m, (2, 4)); lib.stride_tricks.sliding_window_view(c, 3, -1)
inner(m, v); inner(c, c); inner(s, v); vdot(z, u); vdot(m, m.T); kron(a, m); kron(u, c); kron(s, u)
cross(u, a); cross(a, m[:, :3], axis=0); cross(c, u, axisa=1, axisc=0)
linalg.multi_dot([u, a, m, v]); linalg.multi_dot([m.T, a, m, m.T]); linalg.multi_dot([a, u])
fft.fft2(m); fft.ifft2(c, (2, 5), (0, 2), "ortho"); fft.rfft2(c); fft.irfft2(m)
linalg.eigvals(a @ a.T); linalg.eigvals(m[:, :3] - m[:, :3].T + diag(u) / 9)
abs(linalg.eig(a @ a.T).eigenvectors); linalg.eigh(a + a.T, "U")[0]; linalg.eigvalsh(a + a.T, "U")
linalg.svd(m, compute_uv=False); linalg.qr(m.T, "r"); linalg.pinv(m, 1e-9); linalg.cond(a)
linalg.cond(m, -2); linalg.cond(a, 1); linalg.cond(a, "fro"); linalg.matrix_rank(m, 1e-3)
linalg.tensorinv(a[:, None], 2); linalg.tensorsolve(a[None], u, (0, 2))
polyval(u, m); polyval([1, 2], s); vander(v, 3); vander(u, increasing=True); vander(u, 0)
polyadd(u, v); polysub(v, s); polymul(u, v); polyder(v); polyder(v, 2); polyint(u); poly(u)
polyint(u, 2, [s, 1]); poly(z); poly(a @ a.T / 9); sort_complex(roots(v)).real
apply_along_axis(lambda x: x[::-1] * x.sum(), 0, m); apply_along_axis(max, 1, c)
apply_along_axis(outer, 1, c, u[:2]); apply_over_axes(sum, c, [0, 2])
zeros_like(v, shape=(2, 2)); ones_like(m, order="C"); full_like(v, s, shape=3)
linspace(u, s, 4, retstep=True, axis=1); logspace(s, u, 3); logspace(0, 1, 4, False, w, axis=1)
geomspace(w, s, 4); geomspace(-s, -9, 3, False, axis=0); empty_like(v, shape=0)
sinc(m); sinc(s * 1e-3); angle(z); angle(v, True); fix(v); nan_to_num(g, nan=s); isposinf(v)
isneginf(g); iscomplex(z); isreal(v)
cbrt(v); exp2(v); exp2(z); logaddexp2(v, m); deg2rad(v); rad2deg(v); radians(v); degrees(v); fabs(v)
fmax(g, s); fmin(g, g[::-1] + 1); fmod(m, w); fmod(7.1, v); heaviside(v, s); ldexp(v, i)
ldexp(v, 3); modf(v)
frexp(v); float_power(w, v); float_power(2, v); matvec(m, v); vecmat(z, m)
divmod(m, w, dtype=float)
add(v, w, dtype=complex); multiply(v, 2, order="C"); vecdot(m, a[:, :1], axis=0)
divide(w, v * k, out=zeros_like(v), where=k); log(v, out=ones_like(m), where=v > 0)
add(v, 1, out=zeros_like(m)); modf(v, out=(zeros_like(v), None)); cbrt(v, out=zeros_like(v))
matmul(m, v, out=zeros_like(u)); vecdot(m, v, out=zeros_like(u)); clip(m, 0, w, out=zeros_like(m))
dot(m, v, out=zeros_like(u)); outer(u, v, zeros_like(m)); sum(m, 0, out=zeros_like(v))
cumsum(v, out=zeros_like(v)); round(v, 0, zeros_like(v)); median(m, 0, zeros_like(v))
concatenate([u, u[:2]], out=zeros_like(v)); around(v, out=zeros_like(v))
argmax(m, 0, zeros_like(v, int)); argmin(m, 0, zeros_like(v, int)); cumprod(v, out=zeros_like(v))
add.outer(u, m); subtract.outer(v, 2); maximum.outer(u, v); subtract.reduce(m); divide.reduce(w)
logaddexp.reduce(c, (0, 2), keepdims=True); fmax.reduce(g, None); fmin.reduce(m, 1, initial=s)
add.reduce(m, 1, where=k); minimum.reduce(m, initial=0); logical_and.reduce(m > -2, 1)
bitwise_xor.reduce(i + (v > 1)); logical_or.reduce(v[:0])
maximum.accumulate(v); minimum.accumulate(c, -1); subtract.accumulate(m); logaddexp.accumulate(m, 1)
add.reduceat(v, [0, 3, 1]); subtract.reduceat(w, [0, 2, 4]); maximum.reduceat(m, [1, 2], 1)
written(add.at, v, i, w); written(subtract.at, m, (i, 1), s); written(add.at, m, np.s_[1:, i], 1)
written(multiply.at, v, [2, 0, 2, 2], w[:4]); written(maximum.at, m, ([0, 0], [1, 1]), u[:2])
written(negative.at, v, [0, 0, 1]); written(put, m, [0, -1, 7], u[:2]); written(put, s, 0, u[0])
written(put, v, i + 9, s, "clip"); written(putmask, m, m > 0, u); written(fill_diagonal, m, u)
written(fill_diagonal, m.T, s, True); written(fill_diagonal, c[:, :2, :2], [s, 1])
written(put_along_axis, m, i[None], v[None], 0); written(put_along_axis, m, i, s, None)
written(copyto, m, v); written(copyto, m, s, "same_kind", k); written(nan_to_num, g, False)
"""
# These read values that decide a shape or a Python number.
READING = """
trim_zeros(v * ~k); trim_zeros(m * k, "b"); piecewise(v, [v < 0, v > 1], [sin, s, lambda x: x * x])
piecewise(s, s > 0, [cos]); compress(k, m, 1); extract(m > 0, m); flatnonzero(v * k); argwhere(m)
argwhere(s); ix_(v > 0, i); array_equal(g, g, True); array_equiv(v, [v, v]); bincount(i, v)
unique(g, return_counts=True)
histogram(m, "sturges"); unique(v); unique(g, True, True, True); unique(g, equal_nan=False)
unique(m, True, True, True, 1); unique(around(m), axis=0, return_counts=True); union1d(v, u)
intersect1d(v, i); setdiff1d(v, [5.0]); setxor1d(u, v); real_if_close(z); real_if_close(v + 0j)
written(place, m, m > 0, u); polydiv(v, u)[0]; polydiv(v, u)[1]; spacing(v.round())
m.sum(where=k)
"""
# These need the CPU's layouts, or SciPy.
ON_CPU = """
ravel(v[::-1], "K"); nan_to_num(z); reshape(m, -1, order="f")
linalg.lstsq(m.T, v); linalg.lstsq(m, a); linalg.lstsq(a, u, 1e-9); polyfit(t, v, 2); i0(v)
polyfit(t, m.T, 1, w=w, cov=True); polyfit(t, v, 1, full=True); polyfit(t, v, 2, cov="unscaled")
"""


def calls(*texts):
    return [call.strip() for text in texts for call in text.replace("\n", ";").split(";") if call]


def written(write, target, *args):
    """The copy of `target` that a function has written."""
    target = target * 1 if target.ndim else (target[None] * 1).reshape(())
    write(target, *args)
    return target


def arguments_of(call):
    """The names of the arrays that it uses."""
    names = compile(call, "", "eval").co_names
    return [name for name in ARRAYS if name in names]


class _Names(dict):
    def __missing__(self, name):
        if not hasattr(self["np"], name):
            raise KeyError(name)
        return getattr(self["np"], name)


def evaluate(call, namespace, arrays):
    """Its results, as a flat list."""

    def flattened(result):
        is_many = isinstance(result, tuple | list)
        return [x for part in result for x in flattened(part)] if is_many else [result]

    return flattened(eval(call, {}, _Names(np=namespace, written=written, **arrays)))
