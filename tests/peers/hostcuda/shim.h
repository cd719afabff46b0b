// The part of CUDA C++ that CuPy's kernels use, for a host compiler. See __init__.py.
// Blocks run one after another, and the threads of a block take turns on one host thread.
#pragma once

#include <assert.h>
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <initializer_list>
#include <limits>
#include <type_traits>
#include <utility>

#define __host__
#define __device__
#define __global__
#define __constant__
#define __shared__ static
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))

struct dim3 { unsigned x, y, z; };
static dim3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

template <class T, int ndim, bool contiguous, bool index32> class CArray;  // CuPy's

namespace hostcuda {

// Scheduling: each thread of a kernel that synchronises is a fiber, which yields at barriers.

enum class State { Ready, AtWarpBarrier, AtBlockBarrier, Done };
struct Fiber {
  ucontext_t context;
  State state;
  alignas(16) char lane_value[16];  // what this thread offers in a warp exchange
  alignas(16) char stack[64 * 1024];
};

static Fiber* fibers;
static unsigned running;  // index of the running fiber in its block
static ucontext_t scheduler;
static void* dynamic_shared;

inline unsigned volume(dim3 d) { return d.x * d.y * d.z; }
inline dim3 unravel(unsigned i, dim3 d) { return {i % d.x, i / d.x % d.y, i / d.x / d.y}; }

inline void yield(State state) {
  assert(fibers && "a barrier was reached in a kernel whose source names none");
  fibers[running].state = state;
  swapcontext(&fibers[running].context, &scheduler);
}

// Runs threads [first, last) until each has ended or waits at a block barrier; true if any waits.
inline bool run_warp(unsigned first, unsigned last) {
  bool waiting = false;
  for (bool again = true; again;) {
    again = false;
    for (running = first; running < last; ++running) {
      Fiber& fiber = fibers[running];
      if (fiber.state == State::Done || fiber.state == State::AtBlockBarrier) continue;
      threadIdx = unravel(running, blockDim);
      swapcontext(&scheduler, &fiber.context);
      again |= fiber.state == State::AtWarpBarrier;
      waiting |= fiber.state == State::AtBlockBarrier;
    }
  }
  return waiting;
}

inline void run_block_as_fibers(void (*body)()) {
  const unsigned n = volume(blockDim);
  static void (*current_body)();
  current_body = body;
  for (unsigned t = 0; t < n; ++t) {
    Fiber& fiber = fibers[t];
    fiber.state = State::Ready;
    getcontext(&fiber.context);
    fiber.context.uc_stack.ss_sp = fiber.stack;
    fiber.context.uc_stack.ss_size = sizeof fiber.stack;
    makecontext(&fiber.context, [] { current_body(), yield(State::Done); }, 0);
  }
  for (bool waiting = true; waiting;) {
    waiting = false;
    for (unsigned t = 0; t < n; t += warpSize)
      waiting |= run_warp(t, t + warpSize < n ? t + warpSize : n);
    for (unsigned t = 0; t < n; ++t)
      if (fibers[t].state == State::AtBlockBarrier) fibers[t].state = State::Ready;
  }
}

// The odd ones, and then the even. So a kernel that relies on either order of neighbours fails.
inline unsigned in_turn(unsigned i, unsigned n) { return i < n / 2 ? 2 * i + 1 : 2 * (i - n / 2); }

// `fiber_memory` is null for a kernel without barriers, whose threads run to their end in turn.
inline void run_grid(void (*body)(), const dim3* shape, void* shared, void* fiber_memory) {
  gridDim = shape[0], blockDim = shape[1];
  dynamic_shared = shared, fibers = static_cast<Fiber*>(fiber_memory);
  for (unsigned b = 0; b < volume(gridDim); ++b) {
    blockIdx = unravel(in_turn(b, volume(gridDim)), gridDim);
    if (fibers) run_block_as_fibers(body);
    else for (unsigned t = 0, n = volume(blockDim); t < n; ++t)
      threadIdx = unravel(in_turn(t, n), blockDim), body();
  }
}

// Kernel arguments arrive as an array of pointers to their values.

template <class T> T load(const void* source) {
  T value;
  memcpy(static_cast<void*>(&value), source, sizeof value);
  return value;
}

template <class... A, size_t... I>
void call(void (*kernel)(A...), void** args, std::index_sequence<I...>) {
  kernel(load<A>(args[I])...);
}
template <class... A> void call(void (*kernel)(A...), void** args) {
  call(kernel, args, std::index_sequence_for<A...>{});
}

// A parameter that is no memory has no `itemsize`, and one that is no CArray an `ndim` of -1.
struct Parameter { int size, itemsize, ndim, writes; };
template <class T> constexpr Parameter parameter{sizeof(T), 0, -1, 0};
template <class T> constexpr Parameter parameter<T*>{sizeof(T*), 1, -1, !std::is_const_v<T>};
template <class T, int n, bool c, bool i>
constexpr Parameter parameter<CArray<T, n, c, i>>{sizeof(CArray<T, n, c, i>), sizeof(T), n, 1};
template <class... A> Parameter* parameters(void (*)(A...)) {
  static Parameter all[] = {parameter<A>..., {}};
  return all;
}

template <class T> T exchange(T value, int lane) {
  static_assert(sizeof(T) <= sizeof(Fiber::lane_value));
  memcpy(fibers[running].lane_value, &value, sizeof value);
  yield(State::AtWarpBarrier);
  const unsigned source = running / warpSize * warpSize + lane;
  if (source < volume(blockDim)) value = load<T>(fibers[source].lane_value);
  yield(State::AtWarpBarrier);
  return value;
}
inline int lane() { return running % warpSize; }

template <class A, class B>
using Common = std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>,
                                decltype(A() + B())>;

}  // namespace hostcuda

// The entry points of one kernel's shared library.
#define HOSTCUDA_API extern "C" __attribute__((visibility("default")))
#define HOSTCUDA_EXPORT(...)                                                                 \
  HOSTCUDA_API void* hostcuda_parameters() { return hostcuda::parameters(__VA_ARGS__); }     \
  HOSTCUDA_API void hostcuda_launch(void** args, dim3* shape, void* shared, void* fibers) {  \
    static void** current_args;                                                              \
    current_args = args;                                                                     \
    hostcuda::run_grid([] { hostcuda::call(__VA_ARGS__, current_args); }, shape, shared, fibers); \
  }
static_assert(sizeof(hostcuda::Fiber) <= 80 * 1024, "see _FIBER_BYTES in api.py");

// Barriers and warp exchanges. Masks are ignored: the lanes of a warp advance together.

inline void __syncthreads() { hostcuda::yield(hostcuda::State::AtBlockBarrier); }
inline void __syncwarp(unsigned = ~0u) { hostcuda::yield(hostcuda::State::AtWarpBarrier); }
inline void __threadfence() {}
inline void __threadfence_block() {}

template <class T> T __shfl_sync(unsigned, T value, int source, int width = warpSize) {
  return hostcuda::exchange(value, hostcuda::lane() / width * width + (source & (width - 1)));
}
template <class T> T __shfl_up_sync(unsigned, T value, int delta, int width = warpSize) {
  const int lane = hostcuda::lane();
  return hostcuda::exchange(value, lane % width >= delta ? lane - delta : lane);
}
template <class T> T __shfl_down_sync(unsigned, T value, int delta, int width = warpSize) {
  const int lane = hostcuda::lane();
  return hostcuda::exchange(value, lane % width + delta < width ? lane + delta : lane);
}
template <class T> T __shfl_xor_sync(unsigned, T value, int bits, int width = warpSize) {
  const int lane = hostcuda::lane(), source = lane ^ bits;
  return hostcuda::exchange(value, source / width <= lane / width ? source : lane);
}

// Bits.

#define HOSTCUDA_BITCAST(name, To, From) inline To name(From x) { return hostcuda::load<To>(&x); }
HOSTCUDA_BITCAST(__int_as_float, float, int)
HOSTCUDA_BITCAST(__uint_as_float, float, unsigned)
HOSTCUDA_BITCAST(__float_as_int, int, float)
HOSTCUDA_BITCAST(__float_as_uint, unsigned, float)
HOSTCUDA_BITCAST(__longlong_as_double, double, long long)
HOSTCUDA_BITCAST(__double_as_longlong, long long, double)

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
template <class T> T __ldg(const T* address) { return *address; }

// What CuPy's float16 needs where <cuda_fp16.h> is absent.
inline unsigned short __float2half_rn(float x) {
  const _Float16 rounded = x;
  return hostcuda::load<unsigned short>(&rounded);
}
inline float __half2float(unsigned short bits) { return hostcuda::load<_Float16>(&bits); }
template <class Half> unsigned short __half_as_ushort(Half x) {
  return hostcuda::load<unsigned short>(&x);
}
#define __ushort_as_half(bits) half(__half_raw{bits})

// Math that <math.h> lacks.

template <class A, class B, class T = hostcuda::Common<A, B>> T min(A a, B b) {
  if constexpr (std::is_floating_point_v<T>) return fmin(T(a), T(b));
  else return T(a) < T(b) ? a : b;
}
template <class A, class B, class T = hostcuda::Common<A, B>> T max(A a, B b) {
  if constexpr (std::is_floating_point_v<T>) return fmax(T(a), T(b));
  else return T(a) > T(b) ? a : b;
}
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float rsqrt(float x) { return rsqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline double normcdf(double x) { return erfc(-x * M_SQRT1_2) / 2; }
inline float normcdff(float x) { return normcdf(x); }

// These need only be right on the samples, which are of moderate size.
inline double sinpi(double x) { return sin(M_PI * x); }
inline double cospi(double x) { return cos(M_PI * x); }
inline double erfcx(double x) { return exp(x * x) * erfc(x); }
inline double erfcinv(double y) {  // by bisection
  double low = -28, high = 28;
  for (int i = 0; i < 80; ++i) (erfc((low + high) / 2) > y ? low : high) = (low + high) / 2;
  return low;
}
inline double erfinv(double y) { return erfcinv(1 - y); }
inline double normcdfinv(double p) { return -M_SQRT2 * erfcinv(2 * p); }
inline double cyl_bessel_i0(double x) { return std::cyl_bessel_i(0.0, fabs(x)); }
inline double cyl_bessel_i1(double x) { return copysign(std::cyl_bessel_i(1.0, fabs(x)), x); }
#define HOSTCUDA_FLOAT(name) inline float name##f(float x) { return name(x); }
HOSTCUDA_FLOAT(erfcx) HOSTCUDA_FLOAT(erfcinv) HOSTCUDA_FLOAT(erfinv) HOSTCUDA_FLOAT(normcdfinv)
HOSTCUDA_FLOAT(cyl_bessel_i0) HOSTCUDA_FLOAT(cyl_bessel_i1)

// Atomics are plain updates, since one thread runs at a time. They exist for the types that CUDA
// has them for, so that CuPy's own overloads for other types are the ones in use.

#define HOSTCUDA_ATOMIC(name, T, updated) \
  inline T name(T* address, T x) { const T old = *address; *address = (updated); return old; }
#define HOSTCUDA_INTEGER_ATOMICS(T)                  \
  HOSTCUDA_ATOMIC(atomicAdd, T, old + x)             \
  HOSTCUDA_ATOMIC(atomicSub, T, old - x)             \
  HOSTCUDA_ATOMIC(atomicMin, T, min(old, x))         \
  HOSTCUDA_ATOMIC(atomicMax, T, max(old, x))         \
  HOSTCUDA_ATOMIC(atomicAnd, T, old & x)             \
  HOSTCUDA_ATOMIC(atomicOr, T, old | x)              \
  HOSTCUDA_ATOMIC(atomicXor, T, old ^ x)             \
  HOSTCUDA_ATOMIC(atomicExch, T, x)                  \
  inline T atomicCAS(T* address, T expected, T x) {  \
    return *address == expected ? atomicExch(address, x) : *address; \
  }
HOSTCUDA_INTEGER_ATOMICS(int)
HOSTCUDA_INTEGER_ATOMICS(unsigned)
HOSTCUDA_INTEGER_ATOMICS(unsigned long long)
HOSTCUDA_ATOMIC(atomicMin, long long, min(old, x))
HOSTCUDA_ATOMIC(atomicMax, long long, max(old, x))
HOSTCUDA_ATOMIC(atomicAdd, float, old + x)
HOSTCUDA_ATOMIC(atomicAdd, double, old + x)
HOSTCUDA_ATOMIC(atomicExch, float, x)
