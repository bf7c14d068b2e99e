// Follows an instruction set's files in `isa/`. It builds on their primitives, and supplies those
// that most sets have in common.

#define LOAD_FP16(from) from_fp16(*(global const unaligned_ushort16 *)(from))

INLINE void store_fp16(float16 values, global half *to, const int stride) {
    ushort16 bits = to_fp16(values);
    UNROLLED_FOR (int i = 0; i < 16; i++) ((global ushort *)to)[i * stride] = bits[i];
}

#ifndef PREFETCH_REPEATS
#define PREFETCH_REPEATS 1
#endif

// Whether `add_dot` takes codes of this range as signed bytes, each 128 less.
#ifndef NEEDS_SIGNED_CODES
#define NEEDS_SIGNED_CODES(max_code) false
#endif

// A partial sum takes this many calls of `add_dot`. Then `add_multiple` adds it to a total.
#ifdef PARTIAL_SUM_WORDS
#define HAS_SHORT_SUMS true
#else
#define HAS_SHORT_SUMS false
#define PARTIAL_SUM_WORDS(max_code) 8
INLINE int16 as_multiplier(int16 scale) { return scale; }
INLINE int16 add_multiple(int16 total, int16 partial_sum, int16 multiplier) {
    return total + partial_sum * multiplier;
}
#endif
