/* The vector code for one block. `vector_loops.h` includes this for each dtype (TD_REAL, of
 * TD_ITEMSIZE) and width (TD_BYTES). Only these functions are compiled for AVX2 or AVX-512, so the
 * module loads on any processor. */

#define TD_PASTE(name, real, bytes) td_##name##_##real##_##bytes
#define TD_EXPAND(name, real, bytes) TD_PASTE(name, real, bytes)
#define OWN(name) TD_EXPAND(name, TD_REAL, TD_BYTES)
#define LANES (TD_BYTES / TD_ITEMSIZE)

#if TD_ITEMSIZE == 8
#define Word uint64_t
#define FRACTION_BITS 52
#define BIAS 1023
#define INTRINSIC(name) name##_pd
#define RARE_INPUTS of_double
#else
#define Word uint32_t
#define FRACTION_BITS 23
#define BIAS 127
#define INTRINSIC(name) name##_ps
#define RARE_INPUTS of_float
#endif

#define Vector OWN(Vector)
#define Bits OWN(Bits)
typedef TD_REAL Vector __attribute__((vector_size(TD_BYTES)));
typedef Word Bits __attribute__((vector_size(TD_BYTES)));

#define SIGN_SHIFT (8 * TD_ITEMSIZE - 1)
#define ALL(value) ((TD_REAL)(value) - (Vector){0}) /* a sum would lose the sign of a zero */
#define ABS(x) ((Vector)((Bits)(x) << 1 >> 1))
#define EVERY_LANE ((1u << LANES) - 1)

/* A Mask says yes or no for each lane, and takes `&` and `|`. LANES_OF gives it as a bit each. */
#if TD_BYTES == 64
#define TARGET __attribute__((target("avx512f,avx512dq")))
#if TD_ITEMSIZE == 8
#define Mask __mmask8
#define COMPARE _mm512_cmp_pd_mask
#else
#define Mask __mmask16
#define COMPARE _mm512_cmp_ps_mask
#endif
#define IS(a, relation, b) COMPARE(a, b, _CMP_##relation##_OQ)
#define LANES_OF(mask) ((unsigned int)(mask))
#define CHOOSE(mask, yes, no) ((Vector)INTRINSIC(_mm512_mask_blend)(mask, no, yes))
#define FIRST(count) ((Mask)((1u << (count)) - 1))
#define LOAD_SOME(from, mask) INTRINSIC(_mm512_maskz_loadu)(mask, from)
#define STORE_SOME(to, mask, x) INTRINSIC(_mm512_mask_storeu)(to, mask, x)
#define SQRT INTRINSIC(_mm512_sqrt)
#define REGISTER "%zmm"
#define NEGATED_FMA INTRINSIC(_mm512_fnmadd)
#else
#define TARGET __attribute__((target("avx2,fma")))
#define Mask Bits
#define IS(a, relation, b) ((Mask)INTRINSIC(_mm256_cmp)(a, b, _CMP_##relation##_OQ))
#define LANES_OF(mask) ((unsigned int)INTRINSIC(_mm256_movemask)((Vector)(mask)))
#define CHOOSE(mask, yes, no) ((Vector)INTRINSIC(_mm256_blendv)(no, yes, (Vector)(mask)))
#if TD_ITEMSIZE == 8
#define FIRST(count) IS(((Vector){0, 1, 2, 3}), LT, ALL(count))
#else
#define FIRST(count) IS(((Vector){0, 1, 2, 3, 4, 5, 6, 7}), LT, ALL(count))
#endif
#define LOAD_SOME(from, mask) INTRINSIC(_mm256_maskload)((const TD_REAL *)(from), (__m256i)(mask))
#define STORE_SOME(to, mask, x) INTRINSIC(_mm256_maskstore)((TD_REAL *)(to), (__m256i)(mask), x)
#define SQRT INTRINSIC(_mm256_sqrt)
#define REGISTER "%ymm"
#define NEGATED_FMA INTRINSIC(_mm256_fnmadd)
#endif

#define INLINE static inline __attribute__((always_inline)) TARGET

/* Adding this rounds a small number to a whole one, whose last bit is then the sum's. */
#define ROUNDER ALL((Word)3 << (FRACTION_BITS - 1))

typedef struct {
    Vector low, high, tiny;
    void *function;
} OWN(Constants);

/* libmvec takes its vectors in registers, and a function of one input ignores the second. */
#ifdef __clang__
/* Clang would pass them on the stack, as it goes by the file's target and not the function's. The
 * push keeps `out` across the call, and aligns the stack for it. */
static TARGET __attribute__((naked, noinline)) void OWN(call_in_registers)(
    void *function, const Vector *x, const Vector *y, Vector *out
) {
    __asm__(
        "push %rcx\n"
        "vmovups (%rsi), " REGISTER "0\n"
        "vmovups (%rdx), " REGISTER "1\n"
        "call *%rdi\n"
        "pop %rcx\n"
        "vmovups " REGISTER "0, (%rcx)\n"
        "ret"
    );
}

INLINE Vector OWN(call)(const OWN(Constants) *c, Vector x, Vector y) {
    Vector result;
    OWN(call_in_registers)(c->function, &x, &y, &result);
    return result;
}
#else
INLINE Vector OWN(call)(const OWN(Constants) *c, Vector x, Vector y) {
    return ((Vector(*)(Vector, Vector))c->function)(x, y);
}
#endif

INLINE Mask OWN(is_ordinary)(const OWN(Constants) *c, Vector x) {
    return IS(x, GE, c->low) & IS(x, LE, c->high) & (IS(ABS(x), GE, c->tiny) | IS(x, EQ, ALL(0)));
}

INLINE Mask OWN(is_whole)(Vector y) {
    return IS(y + ROUNDER - ROUNDER, EQ, y);
}

INLINE Mask OWN(is_multiplied)(Vector y) {
    return OWN(is_whole)(y) & IS(y, GE, ALL(TD_LEAST_POWER)) & IS(y, LE, ALL(TD_MOST_POWER));
}

INLINE Mask OWN(is_simple)(Vector y) {
    return OWN(is_multiplied)(y) | IS(y, EQ, ALL(0.5));
}

INLINE Mask OWN(is_ordinary_power)(const OWN(Constants) *c, Vector x, Vector y) {
    /* x's exponent field, as a number: it goes into the last bits of a large one. */
    Vector field = (Vector)((Bits)ABS(x) >> FRACTION_BITS | (Bits)ROUNDER) - ROUNDER;
    Vector binades = ABS(field - ALL(BIAS - 0.5)) + ALL(0.5); /* at least |log2(x)| */
    Mask in_range = IS(binades, LT, c->high) & IS(binades * ABS(y), LT, c->high);
    Mask is_real = (IS(x, GT, ALL(0)) & IS(ABS(y), GE, c->tiny)) | OWN(is_whole)(y);
    return (in_range & is_real) | (IS(x, EQ, ALL(0)) & IS(y, GT, ALL(0)) & OWN(is_multiplied)(y));
}

INLINE Vector OWN(multiply_out)(Vector x, Vector y) {
    Vector square = x * x, count = ABS(y);
    Vector even = CHOOSE(IS(count, GE, ALL(2)), square, ALL(1));
    even = CHOOSE(IS(count, GE, ALL(4)), square * square, even);
    Vector parity = (Vector)((Bits)(y + ROUNDER) << SIGN_SHIFT | (Bits)ALL(1));
    Vector product = CHOOSE(IS(parity, LT, ALL(0)), even * x, even);
    Mask inverted = IS(y, LT, ALL(0));
    return LANES_OF(inverted) ? CHOOSE(inverted, ALL(1) / product, product) : product;
}

INLINE Vector OWN(power)(const OWN(Constants) *c, int recipe, Vector x, Vector y) {
    Mask multiplied = OWN(is_multiplied)(y), rooted = IS(y, EQ, ALL(0.5));
    if (LANES_OF(multiplied) == EVERY_LANE) return OWN(multiply_out)(x, y);
    if (recipe == TD_SIMPLE_POWER) return CHOOSE(rooted, SQRT(x), OWN(multiply_out)(x, y));
    Vector base = CHOOSE(multiplied, ALL(1), ABS(x));
    Vector result = OWN(call)(c, base, y);
    /* A negative base has a whole power here, and keeps its sign if that is odd. */
    result = (Vector)((Bits)result | ((Bits)x & (Bits)(y + ROUNDER) << SIGN_SHIFT));
    if (LANES_OF(multiplied)) result = CHOOSE(multiplied, OWN(multiply_out)(x, y), result);
    return LANES_OF(rooted) ? CHOOSE(rooted, SQRT(x), result) : result;
}

/* Not 1 / (1 + exp(-x)), where a division can double the error of exp, as counted in ULP. */
INLINE Vector OWN(logistic)(const OWN(Constants) *c, Vector x) {
    Vector small = OWN(call)(c, -ABS(x), x);
    Vector lead = CHOOSE(IS(x, LT, ALL(0)), small, ALL(1));
    return NEGATED_FMA(lead, small / (ALL(1) + small), lead);
}

INLINE Vector OWN(load)(const char *line, int moves, int start, int count) {
    Vector x;
    TD_REAL one;
    if (!moves) return memcpy(&one, line, sizeof one), ALL(one);
    if (count < LANES) return LOAD_SOME(line + start * TD_ITEMSIZE, FIRST(count));
    return memcpy(&x, line + start * TD_ITEMSIZE, sizeof x), x;
}

INLINE void OWN(set_aside)(td_Block *block, int inputs, int start, unsigned int lanes) {
    int count = block->rare_count;
    for (; lanes; lanes &= lanes - 1, count++) {
        int place = block->rare_places[count] = start + __builtin_ctz(lanes);
        for (int i = 0; i < inputs; i++) {
            const char *item = block->inputs[i] + block->moves[i] * place * TD_ITEMSIZE;
            memcpy(&block->rare_inputs[i].RARE_INPUTS[count], item, TD_ITEMSIZE);
        }
    }
    block->rare_count = count;
}

/* The results of `count` elements from `start` on, of which those of the rare ones mean nothing. */
INLINE Vector OWN(step)(
    const OWN(Constants) *c, int recipe, td_Block *block, int start, int count
) {
    const int inputs = recipe >= TD_TWO_INPUTS ? 2 : 1;
    Vector x = OWN(load)(block->inputs[0], block->moves[0], start, count);
    Vector y = inputs == 2 ? OWN(load)(block->inputs[1], block->moves[1], start, count) : x;
    Mask ordinary = recipe >= TD_POWER ? OWN(is_ordinary_power)(c, x, y) : OWN(is_ordinary)(c, x);
    if (recipe == TD_TWO_INPUTS) {
        ordinary &= OWN(is_ordinary)(c, y) & IS(ABS(x) + ABS(y), GT, ALL(0));
    }
    if (recipe == TD_SIMPLE_POWER) ordinary &= OWN(is_simple)(y);
    if (__builtin_expect(LANES_OF(ordinary) != EVERY_LANE, 0)) {
        unsigned int used = (1u << count) - 1, rare = ~LANES_OF(ordinary) & used;
        OWN(set_aside)(block, inputs, start, rare);
        if (rare == used) return x;
        /* Any ordinary operand keeps libmvec off its slow path. Only acosh starts from 1. */
        x = CHOOSE(ordinary, x, CHOOSE(IS(c->low, LT, ALL(1)), ALL(0.5), ALL(2)));
        y = CHOOSE(ordinary, y, ALL(1));
    }
    switch (recipe) {
    case TD_LOGISTIC: return OWN(logistic)(c, x);
    case TD_ONE_INPUT:
    case TD_TWO_INPUTS: return OWN(call)(c, x, y);
    default: return OWN(power)(c, recipe, x, y);
    }
}

INLINE void OWN(steps)(const OWN(Constants) *c, int recipe, td_Block *block) {
    char *out = block->out;
    int start = 0, count = block->count;
    for (; start + LANES <= count; start += LANES) {
        Vector results = OWN(step)(c, recipe, block, start, LANES);
        memcpy(out + start * TD_ITEMSIZE, &results, sizeof results);
    }
    if (start < count) {
        Vector results = OWN(step)(c, recipe, block, start, count - start);
        STORE_SOME(out + start * TD_ITEMSIZE, FIRST(count - start), results);
    }
}

INLINE int OWN(has_simple_power)(const td_Block *block) {
    int count = block->moves[1] ? block->count : 1;
    for (int start = 0; start < count; start += LANES) {
        int used = count - start < LANES ? count - start : LANES;
        Vector y = OWN(load)(block->inputs[1], block->moves[1], start, used);
        if (LANES_OF(OWN(is_simple)(y)) & ((1u << used) - 1)) return 1;
    }
    return 0;
}

/* Writes the ordinary elements' results and lists the rare ones, or returns 0 to leave a block of
 * powers to NumPy as it is. It may raise any flag. */
static TARGET int OWN(compute)(const td_VectorFunction *f, td_Block *block) {
    const OWN(Constants) c = {ALL(f->low), ALL(f->high), ALL(f->tiny), f->vector};
    switch (f->recipe) { /* so that each recipe is compiled to a loop of its own */
    case TD_ONE_INPUT: OWN(steps)(&c, TD_ONE_INPUT, block); break;
    case TD_LOGISTIC: OWN(steps)(&c, TD_LOGISTIC, block); break;
    case TD_TWO_INPUTS: OWN(steps)(&c, TD_TWO_INPUTS, block); break;
    case TD_POWER: OWN(steps)(&c, TD_POWER, block); break;
    default:
        if (!OWN(has_simple_power)(block)) return 0;
        OWN(steps)(&c, TD_SIMPLE_POWER, block);
    }
    return 1;
}

#undef ABS
#undef ALL
#undef BIAS
#undef Bits
#undef CHOOSE
#undef COMPARE
#undef EVERY_LANE
#undef FIRST
#undef FRACTION_BITS
#undef INLINE
#undef INTRINSIC
#undef IS
#undef LANES
#undef LANES_OF
#undef LOAD_SOME
#undef Mask
#undef NEGATED_FMA
#undef OWN
#undef RARE_INPUTS
#undef REGISTER
#undef ROUNDER
#undef SIGN_SHIFT
#undef SQRT
#undef STORE_SOME
#undef TARGET
#undef TD_BYTES
#undef TD_ITEMSIZE
#undef TD_REAL
#undef Vector
#undef Word
