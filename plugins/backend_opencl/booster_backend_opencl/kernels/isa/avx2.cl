// Dot products without VNNI, for AVX2 and for the first AVX-512 CPUs. A partial sum is two shorts
// in each lane, and the instruction that joins them also multiplies them by a scale.

// Two products must fit a short. Inputs that meet codes above 127 are bounded for that (see
// `InputQuant`), but not enough for Q8_0. Its codes are signed, and give their signs to the inputs.
#define NEEDS_SIGNED_CODES(max_code) ((max_code) > 240)
#define PARTIAL_SUM_WORDS(max_code) \
    ((max_code) < 16 ? 8 : (max_code) < 32 ? 4 : (max_code) < 64 || (max_code) == 240 ? 2 : 1)

INLINE int16 add_dot(int16 sum, uint16 codes, int inputs, const int max_code) {
    int16 repeated = inputs;
    if (NEEDS_SIGNED_CODES(max_code)) {
#ifdef __AVX512BW__
        Bytes512 is_negative = AS(Bytes512, codes) < 0;
        repeated = AS(int16, (AS(Bytes512, repeated) ^ is_negative) - is_negative);
#else
        repeated = INSTRUCTION(psignb, Bytes, repeated, codes);
#endif
        codes = as_uint16(__builtin_elementwise_abs(AS(Bytes512, codes)));
    }
    int16 products = INSTRUCTION(pmaddubsw, Bytes, codes, repeated);
    if (PARTIAL_SUM_WORDS(max_code) == 1) return products;
    sum = as_int16(AS(Shorts512, sum) + AS(Shorts512, products));
    KEEP_ORDER(sum);
    return sum;
}

INLINE int16 as_multiplier(int16 scale) { return (scale & 0xFFFF) | scale << 16; }

INLINE int16 add_multiple(int16 total, int16 partial_sum, int16 multiplier) {
    total += INSTRUCTION(pmaddwd, Shorts, partial_sum, multiplier);
    KEEP_ORDER(total);
    return total;
}

INLINE int16 add_short_dot(int16 sum, int16 pairs, int inputs) {
    return add_multiple(sum, pairs, (int16)inputs);
}
