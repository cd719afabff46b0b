// NumPy's values, where C++ leaves them undefined or has other ones. `formulas.py` calls these.
namespace td {

template <class T> using Complex = thrust::complex<T>;

// Integers. They wrap around as unsigned ones: a compiler may take it that signed ones never do.

template <class T>
using Bits =
    typename cupy::type_traits::conditional<sizeof(T) == 8, unsigned long long, unsigned>::type;

template <class T> __device__ Bits<T> bits(T x) { return Bits<T>(x); }

template <class T> __device__ bool is_minus_one(T x) { return x < 0 && x == T(-1); }

template <class T> __device__ T truncated_rest(T a, T b) {
  return b == 0 || is_minus_one(b) ? T(0) : T(a % b);
}

template <class T> __device__ T whole_rest(T a, T b) {
  const T rest = truncated_rest(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? T(rest + b) : rest;
}

template <class T> __device__ T whole_quotient(T a, T b) {
  if (b == 0) return 0;
  if (is_minus_one(b)) return T(0 - bits(a));
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

template <class T> __device__ bool shifts_all(T count) { return bits(count) >= 8 * sizeof(T); }

// NumPy raises for a negative exponent, which a kernel can't. This gives the power, rounded to 0.
template <class T> __device__ T whole_power(T base, T exponent) {
  if (exponent < 0 && base != 1 && !is_minus_one(base)) return 0;
  Bits<T> power = 1, factor = bits(base);
  for (Bits<T> left = bits(exponent); left; left >>= 1, factor *= factor)
    if (left & 1) power *= factor;
  return T(power);
}

// Floats.

template <class T> __device__ T float_rest(T a, T b) {
  const T rest = fmod(a, b);
  if (rest == 0) return copysign(T(0), b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

// From the exact remainder: floor(a / b) is too large where a / b rounds up to a whole number.
template <class T> __device__ T float_quotient(T a, T b) {
  if (b == 0) return a / b;
  const T rest = fmod(a, b);
  const T nearly = (a - rest) / b - T(rest != 0 && (rest < 0) != (b < 0));
  if (nearly == 0) return copysign(T(0), a / b);
  const T below = floor(nearly);
  return nearly - below > T(0.5) ? below + 1 : below;
}

// NumPy's ways for one exponent that serves all elements. The root differs at -0 and -inf.
template <class T> __device__ T power_by_number(T a, T b) {
  return b == 2 ? a * a : b == T(0.5) ? sqrt(a) : b == -1 ? 1 / a : b == 1 ? a : pow(a, b);
}

// The next float16 from a towards b. All three are exact as floats.
template <class T> __device__ T next_half(T a, T b) {
  if (a != a || b != b) return a + b;
  if (a == b) return a;
  if (isinf(a)) return copysign(T(65504), a);
  int exponent;
  const T fraction = frexp(a, &exponent);
  exponent -= fabs(fraction) == T(0.5) && (b < a) == (a > 0);  // they are denser towards 0
  const T step = ldexp(T(1), a == 0 || exponent < -13 ? -24 : exponent - 11);
  const T next = b > a ? a + step : a - step;
  return next == 0 ? copysign(next, a) : next;
}

// Order. Complex numbers go by their real parts first, and one with a NaN is in no order.

template <class T> __device__ bool is_below(T a, T b) { return a < b; }

template <class T> __device__ bool is_below(Complex<T> a, Complex<T> b) {
  if (a.real() == b.real()) return a.imag() < b.imag();
  return a.real() < b.real() && a.imag() == a.imag() && b.imag() == b.imag();
}

// The first NaN, and of two that are equal the first.
template <class T> __device__ T larger(T a, T b) {
  return a != a || a == b || is_below(b, a) ? a : b;
}
template <class T> __device__ T smaller(T a, T b) {
  return a != a || a == b || is_below(a, b) ? a : b;
}

// Complex numbers.

// Smith's method, which overflows only where the quotient does.
template <class T> __device__ Complex<T> quotient(Complex<T> a, Complex<T> b) {
  const T p = a.real(), q = a.imag(), r = b.real(), s = b.imag();
  if (r == 0 && s == 0) return Complex<T>(p / fabs(r), q / fabs(r));
  if (fabs(r) >= fabs(s)) {
    const T ratio = s / r, scale = 1 / (r + s * ratio);
    return Complex<T>((p + q * ratio) * scale, (q - p * ratio) * scale);
  }
  const T ratio = r / s, scale = 1 / (s + r * ratio);
  return Complex<T>((p * ratio + q) * scale, (q * ratio - p) * scale);
}

// CuPy's subtract 1 from the exponential, and add a complex 1, which loses the sign of a zero.
template <class T> __device__ Complex<T> exp_less_one(Complex<T> a) {
  const T x = a.real(), y = a.imag(), sine = sin(y / 2);
  return Complex<T>(expm1(x) * cos(y) - 2 * sine * sine, exp(x) * sin(y));
}

template <class T> __device__ Complex<T> log_of_one_more(Complex<T> a) {
  return log(Complex<T>(a.real() + 1, a.imag()));
}

template <class T> __device__ Complex<T> direction(Complex<T> a) {
  const T x = a.real(), y = a.imag(), size = hypot(x, y);
  if (size == 0) return Complex<T>(0, 0);
  if (isinf(x) && !isinf(y)) return Complex<T>(copysign(T(1), x), 0);
  if (isinf(y) && !isinf(x)) return Complex<T>(0, copysign(T(1), y));
  return Complex<T>(x / size, y / size);
}

// Small whole powers are products, and so exact where they can be.
template <class T> __device__ Complex<T> complex_power(Complex<T> a, Complex<T> b) {
  const Complex<T> one(1, 0), zero(0, 0);
  const T n = b.real();
  if (b == zero) return one;
  if (a == zero) return n > 0 ? zero : quotient(zero, zero);
  if (b.imag() != 0 || n != floor(n) || fabs(n) >= 100) return pow(a, b);
  Complex<T> power = one;
  bool is_first = true;  // a product with 1 would spread an infinite part's NaN
  for (int left = int(fabs(n)); left; left >>= 1, a = a * a)
    if (left & 1) power = is_first ? a : power * a, is_first = false;
  return n < 0 ? quotient(one, power) : power;
}

}  // namespace td
