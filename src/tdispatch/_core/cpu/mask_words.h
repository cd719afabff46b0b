/* Up to 64 elements of a mask as the bits of one word. A true element is any byte but 0. */
#include <Python.h>
#include <stdint.h>
#if defined(__SSE2__) || defined(_M_X64)
#include <emmintrin.h>
#define TD_HAS_SSE2
#endif

/* The bits of 16 bytes that lie side by side. */
static inline uint64_t td_sixteen_bits(const char *mask) {
#ifdef TD_HAS_SSE2
    __m128i bytes = _mm_loadu_si128((const __m128i *)mask);
    return 0xFFFF ^ _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128()));
#else
    const uint64_t low = 0x7F7F7F7F7F7F7F7F;
    uint64_t bits = 0;
    for (int half = 0; half < 16; half += 8) {
        uint64_t bytes = 0;
        for (int i = 0; i < 8; i++) bytes |= (uint64_t)(uint8_t)mask[half + i] << 8 * i;
        /* The top bit of each true byte, which the product then collects in its top byte. */
        uint64_t tops = (((bytes & low) + low) | bytes) & ~low;
        bits |= (tops * 0x0002040810204081) >> 56 << half;
    }
    return bits;
#endif
}

static inline uint64_t td_mask_word(const char *mask, Py_ssize_t step, int count) {
    uint64_t bits = 0;
    int i = 0;
    if (step == 1 && count == 64) {
        return td_sixteen_bits(mask) | td_sixteen_bits(mask + 16) << 16 |
               td_sixteen_bits(mask + 32) << 32 | td_sixteen_bits(mask + 48) << 48;
    }
    for (; step == 1 && i + 16 <= count; i += 16) bits |= td_sixteen_bits(mask + i) << i;
    uint64_t rest = 0;
    for (int k = count - 1; k >= i; k--) rest = 2 * rest + (mask[k * step] != 0);
    return bits | rest << i;
}

/* Not every x86-64 has an instruction for it. */
static inline int td_count_bits(uint64_t bits) {
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    return (int)(((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56);
}

static inline Py_ssize_t td_count_true(const char *mask, Py_ssize_t step, Py_ssize_t count) {
    Py_ssize_t i = 0, found = 0;
#ifdef TD_HAS_SSE2
    if (step == 1 && count >= 64) {
        const __m128i one = _mm_set1_epi8(1), zero = _mm_setzero_si128();
        __m128i sums = zero;
        int64_t halves[2];
        for (; i + 64 <= count; i += 64) {
            const __m128i *at = (const __m128i *)(mask + i);
#define TD_ONES(k) _mm_min_epu8(_mm_loadu_si128(at + k), one)
            __m128i ones = _mm_add_epi8(
                _mm_add_epi8(TD_ONES(0), TD_ONES(1)), _mm_add_epi8(TD_ONES(2), TD_ONES(3)));
            sums = _mm_add_epi64(sums, _mm_sad_epu8(ones, zero));
        }
        _mm_storeu_si128((__m128i *)halves, sums);
        found = (Py_ssize_t)(halves[0] + halves[1]);
    }
#endif
    for (; step == 1 && i + 16 <= count; i += 16) found += td_count_bits(td_sixteen_bits(mask + i));
    for (; i < count; i++) found += mask[i * step] != 0;
    return found;
}
