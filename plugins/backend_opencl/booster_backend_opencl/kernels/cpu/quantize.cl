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

INLINE float inverse_scale(float largest) { return largest > 1e-30f ? 127 / largest : 0.0f; }

// Rounds 16 numbers, and stores them as bytes.
INLINE int16 store_codes(float16 x, global int *to) {
    int16 codes = round16(x);
    *(global char16 *)to = __builtin_convertvector(codes, char16);
    return codes;
}

// `bounds` are sums of inputs that must fit the range of an int8 too.
INLINE void quantize_group(float16 a, float16 b, float16 bounds, int zero_code,
                           global InputGroup *to) {
    float largest = max_abs(a, b, bounds), inverse = inverse_scale(largest);
    int16 codes = store_codes(a * inverse, to->codes) + store_codes(b * inverse, to->codes + 4);
    int sum = __builtin_reduce_add(codes);
    float scale = largest / 127;
    to->scale = scale, to->scaled_sum = sum * scale;
    to->sum = sum, to->bias = -zero_code * sum;
}

INLINE void quantize_block(global const float16 *x, global InputBlock *to) {
    int16 sizes = 0;  // compared as integers, so that a NaN reaches the result
    UNROLLED_FOR (int i = 0; i < 16; i++) sizes = max(sizes, as_int16(abs16(x[i])));
    float largest = as_float(__builtin_reduce_max(sizes)), inverse = inverse_scale(largest);
    to->scale = largest / 127;
    // Four rounds of adding neighbours turn 16 vectors into the vector of their sums.
    int16 sums[16];
    UNROLLED_FOR (int i = 0; i < 16; i++) sums[i] = store_codes(x[i] * inverse, to->codes + 4 * i);
    UNROLLED_FOR (int count = 8; count > 0; count /= 2) {
        UNROLL_TO(i, count, 8) {
            int16 a = sums[2 * i], b = sums[2 * i + 1];
            sums[i] = (int16)(a.even, b.even) + (int16)(a.odd, b.odd);
        }
    }
    *(global short16 *)to->half_sums = __builtin_convertvector(sums[0], short16);
    *(global short8 *)to->group_sums = __builtin_convertvector(sums[0].even + sums[0].odd, short8);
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
    PARALLEL_FOR(group, args.source.width / 32) {
        float16 a = x[2 * group], b = x[2 * group + 1], bounds = 0.0f;
        if (args.input_quant == TO_INT8_QUADS)  // rounding four values may add 2 to their sum
            bounds = quad_bounds(a, b) * (127.0f / (136 - 2));
        quantize_group(a, b, bounds, args.zero_code, (global InputGroup *)to + group);
    }
}
