// Reading and writing by index arrays. `indexing.py` calls these.
namespace td {

typedef unsigned long long Word;

// Nothing can be raised from here, so an index that is out of range wraps around its own axis.
__device__ inline long long wrapped(long long index, long long size) {
  if (index < 0) index += size;
  if (Word(index) >= Word(size)) index %= size;
  return index < 0 ? index + size : index;
}

// In bytes, from the first row of x to the one that the indices name.
template <class Array, class... Index>
__device__ long long distance(const Array& x, Index... index) {
  const long long at[] = {(long long)index...};
  long long bytes = 0;
  for (int axis = 0; axis < int(sizeof...(index)); ++axis)
    bytes += wrapped(at[axis], x.shape()[axis]) * x.strides()[axis];
  return bytes;
}

template <class T> __device__ T& moved(const T& element, long long bytes) {
  return *(T*)((const char*)&element + bytes);
}

// A hash table of the rows that are written. It starts as zeros, and is at most half full.
struct Claim {
  Word row;   // its distance, doubled and made odd so that it is never 0
  Word last;  // the last position among the indices that names it
};

// Returns the row's place in a table of 2 ** `bits` claims.
__device__ inline long long claim(Claim* table, int bits, long long distance, Word position) {
  const Word row = Word(distance) * 2 + 1;
  const Word mask = (Word(1) << bits) - 1, hash = row * 0x9E3779B97F4A7C15ull;  // Fibonacci's
  for (Word place = hash >> (64 - bits);; place = (place + 1) & mask) {
    const Word before = atomicCAS(&table[place].row, Word(0), row);
    if (before == 0 || before == row) {
      atomicMax(&table[place].last, position);
      return place;
    }
  }
}

__device__ inline long long distance_in(const Claim& claim) { return (long long)claim.row >> 1; }

// CUDA adds atomically to whole words only. A smaller number is changed along with its word.
template <class T> __device__ void add_to(T& total, T term) {
  unsigned* const word = (unsigned*)((size_t)&total & ~size_t(3));
  const int offset = (size_t)&total & 3;
  for (unsigned seen = *word;;) {
    unsigned changed = seen;
    T part;
    memcpy(&part, (char*)&changed + offset, sizeof part);
    part = T(part + term);
    memcpy((char*)&changed + offset, &part, sizeof part);
    const unsigned before = atomicCAS(word, seen, changed);
    if (before == seen) return;
    seen = before;
  }
}

__device__ inline void add_to(int& total, int term) { atomicAdd(&total, term); }
__device__ inline void add_to(unsigned& total, unsigned term) { atomicAdd(&total, term); }
__device__ inline void add_to(Word& total, Word term) { atomicAdd(&total, term); }
__device__ inline void add_to(long long& total, long long term) { add_to((Word&)total, Word(term)); }
__device__ inline void add_to(float& total, float term) { atomicAdd(&total, term); }
__device__ inline void add_to(double& total, double term) { atomicAdd(&total, term); }

template <class T> __device__ void add_to(thrust::complex<T>& total, thrust::complex<T> term) {
  add_to(((T*)&total)[0], term.real());
  add_to(((T*)&total)[1], term.imag());
}

}  // namespace td
