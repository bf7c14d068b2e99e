// Quantizes the input of a matmul.

INLINE float16 pair_sums(float16 a, float16 b) {
    return (float16)(a.even, b.even) + (float16)(a.odd, b.odd);
}

// For each pair together with the pair in the next word: the sum of the four's positive values or
// the size of the sum of their negative values, whichever is larger.
INLINE float16 quad_bounds(float16 a, float16 b) {
    float16 sums = pair_sums(a, b), sizes = pair_sums(abs16(a), abs16(b));
    sums += sums.s23016745ab89efcd, sizes += sizes.s23016745ab89efcd;
    return 0.5f * (abs16(sums) + sizes);
}

#define INVERSE_SCALE(largest) ((largest) > 1e-30f ? 127 / (largest) : 0.0f)

// Combines the lanes of each of `count` vectors, and gives the results as the first lanes of one.
// That takes far fewer instructions than doing so for each vector on its own.
INLINE int16 reduce_each(int16 *vectors, const int count, const bool takes_max) {
    UNROLLED_FOR (int round = 0; round < 4; round++) {
        int left = max(count >> round, 1);
        UNROLL_TO(i, (left + 1) / 2, 8) {
            int16 a = vectors[2 * i], b = vectors[left > 1 ? 2 * i + 1 : 0];
            int16 even = (int16)(a.even, b.even), odd = (int16)(a.odd, b.odd);
            vectors[i] = takes_max ? max(even, odd) : even + odd;
        }
    }
    return vectors[0];
}

// Sizes are compared as integers, so that a NaN counts as the largest and reaches the result.
INLINE int16 size_bits(float16 x) { return as_int16(abs16(x)); }

// Rounds 16 numbers, and stores them as bytes.
INLINE int16 store_codes(float16 x, global int *to) {
    int16 codes = round16(x);
    *(global char16 *)to = __builtin_convertvector(codes, char16);
    return codes;
}

#define GROUPS_AT_ONCE 8

INLINE void quantize_groups(global const float16 *x, const int count, bool bounds_quads,
                            int zero_code, global InputGroup *to) {
    int16 each[GROUPS_AT_ONCE];
    UNROLL_TO(i, count, GROUPS_AT_ONCE) {
        float16 a = x[2 * i], b = x[2 * i + 1];
        each[i] = max(size_bits(a), size_bits(b));
        if (bounds_quads)  // rounding four values may add 2 to their sum
            each[i] = max(each[i], size_bits(quad_bounds(a, b) * (127.0f / (136 - 2))));
    }
    float16 largest = as_float16(reduce_each(each, count, true)), inverses = INVERSE_SCALE(largest);
    UNROLL_TO(i, count, GROUPS_AT_ONCE) {
        each[i] = store_codes(x[2 * i] * inverses[i], to[i].codes) +
                  store_codes(x[2 * i + 1] * inverses[i], to[i].codes + 4);
    }
    int16 sums = reduce_each(each, count, false), biases = -zero_code * sums;
    float16 scales = largest / 127, scaled_sums = convert_float16(sums) * scales;
    UNROLL_TO(i, count, GROUPS_AT_ONCE) {
        to[i].scale = scales[i], to[i].scaled_sum = scaled_sums[i];
        to[i].sum = sums[i], to[i].bias = biases[i];
    }
}

INLINE void quantize_block(global const float16 *x, global InputBlock *to) {
    int16 sizes = 0, each[16];
    UNROLLED_FOR (int i = 0; i < 16; i++) sizes = max(sizes, size_bits(x[i]));
    float largest = as_float(__builtin_reduce_max(sizes)), inverse = INVERSE_SCALE(largest);
    to->scale = largest / 127;
    UNROLLED_FOR (int i = 0; i < 16; i++) each[i] = store_codes(x[i] * inverse, to->codes + 4 * i);
    int16 sums = reduce_each(each, 16, false);
    *(global short16 *)to->half_sums = __builtin_convertvector(sums, short16);
    *(global short8 *)to->group_sums = __builtin_convertvector(sums.even + sums.odd, short8);
}

CPU_NOINLINE void quantize_row(OP_PARAMS(Quantize), int row) {
    const Quantize args = *op;
    global const float16 *x = row_of(c, args.source, row);
    global float *to = floats_of(c, args.target, row);
    if (args.input_quant == TO_INT8_BLOCKS) {
        PARALLEL_FOR(block, args.source.width / 256)
            quantize_block(x + 16 * block, (global InputBlock *)to + block);
        return;
    }
    global InputGroup *groups = (global InputGroup *)to;
    int zero_code = args.zero_code;
    bool bounds_quads = args.input_quant == TO_INT8_QUADS;
    int group = SLICE_START(args.source.width / 32), end = SLICE_END(args.source.width / 32);
    for (; group + GROUPS_AT_ONCE <= end; group += GROUPS_AT_ONCE)
        quantize_groups(x + 2 * group, GROUPS_AT_ONCE, bounds_quads, zero_code, groups + group);
    for (; group < end; group++)
        quantize_groups(x + 2 * group, 1, bounds_quads, zero_code, groups + group);
}
