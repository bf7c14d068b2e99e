// Packs the input of a matmul. The kernel that computes an input packs it too, 32 values at a time.
//
// A strip is the unit of a dot product: 32 quantized values of a row, or 8 floats. A packed row is
// an array of strips, of int8 for a quantized matrix and of floats for any other. In a batch that
// goes to the tensor cores, both kinds of row hold plain bfloat16 values instead.

typedef struct {
    uint4 low, high;
    // For weights, the scale of each half and then the offset of each. For inputs, the one scale,
    // and then the sums of the first half's values, of the second's, and of all.
    float4 factors;
} Strip;

#define STRIP_VECTORS 3  // a strip is copied as this many uint4

INLINE int dot16(uint4 a, uint4 b, int sum) {
    return dot4(a.s3, b.s3, dot4(a.s2, b.s2, dot4(a.s1, b.s1, dot4(a.s0, b.s0, sum))));
}

INLINE uint4 to_bytes(float16 x) { return as_uint4(convert_char16(round16(x))); }

INLINE Strip quantize_strip(float16 a, float16 b) {
    float largest = max_abs(a, b);
    float inverse = largest > 1e-30f ? 127 / largest : 0.0f, scale = largest / 127;
    uint4 low = to_bytes(a * inverse), high = to_bytes(b * inverse), ones = 0x01010101u;
    float first = dot16(low, ones, 0) * scale, second = dot16(high, ones, 0) * scale;
    return (Strip){low, high, (float4)(scale, first, second, first + second)};
}

#if MIN_TENSOR_ROWS
INLINE uint4 to_bf16_pairs(float8 x) {
    return (uint4)(bf16_pair(x.s0, x.s1), bf16_pair(x.s2, x.s3), bf16_pair(x.s4, x.s5),
                   bf16_pair(x.s6, x.s7));
}
#endif

INLINE void store_float_strip(global Strip *strip, float8 x) {
    *strip = (Strip){as_uint4(x.lo), as_uint4(x.hi), (float4)0.0f};
}

// Writes the values `a` and `b`, which are one group of a row, in each form that is wanted.
INLINE void pack_group(const Context *c, PackedInput to, int row, int group, float16 a, float16 b) {
#if MIN_TENSOR_ROWS
    if (c->batch->rows[ALL_ROWS] >= MIN_TENSOR_ROWS) {
        uint16 pairs = (uint16)(to_bf16_pairs(a.lo), to_bf16_pairs(a.hi), to_bf16_pairs(b.lo),
                                to_bf16_pairs(b.hi));
        if (to.as_int8.offset) ((global uint16 *)floats_of(c, to.as_int8, row))[group] = pairs;
        if (to.as_float.offset) ((global uint16 *)floats_of(c, to.as_float, row))[group] = pairs;
        return;
    }
#endif
    if (to.as_int8.offset)
        ((global Strip *)floats_of(c, to.as_int8, row))[group] = quantize_strip(a, b);
    if (to.as_float.offset) {
        global Strip *strips = (global Strip *)floats_of(c, to.as_float, row) + 4 * group;
        store_float_strip(strips, a.lo), store_float_strip(strips + 1, a.hi);
        store_float_strip(strips + 2, b.lo), store_float_strip(strips + 3, b.hi);
    }
}

INLINE void quantize_row(OP_PARAMS(Quantize), int row) {
    const Quantize args = *op;
    PackedInput to = {{0}};
    if (args.input_quant == TO_FLOAT) to.as_float = args.target;
    else to.as_int8 = args.target;
    global const float16 *x = row_of(c, args.source, row);
    PARALLEL_FOR(group, args.source.width / 32)
        pack_group(c, to, row, group, x[2 * group], x[2 * group + 1]);
}
