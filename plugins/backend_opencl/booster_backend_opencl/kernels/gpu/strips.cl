// A weight type's side of a dot product of strips. Compiled once for each type.

#define BLOCK_STRIPS (MAX_CODE ? BLOCK_GROUPS : 4)
#define CHUNK_STRIPS 8  // a whole number of blocks of any type
#define CHUNK_BYTES (CHUNK_STRIPS / BLOCK_STRIPS * BLOCK_BYTES)

INLINE int T(count_strips)(Matrix matrix) { return matrix.width / (MAX_CODE ? 32 : 8); }

// Decodes a strip of the tile's row `lane`.
INLINE Strip T(weight_strip)(global const uchar *tile, uint strip, int lane,
                             global const uint *grid) {
#if MAX_CODE
    Block b = T(block)(tile, strip, lane);
    int group = strip % BLOCK_GROUPS;
    Scale first = T(scale)(b, group, 0), second = T(scale)(b, group, SCALES - 1);
#define CODES(i) T(codes_from_grid)(b, group, i, grid)
    Strip w = {(uint4)(CODES(0), CODES(1), CODES(2), CODES(3)),
               (uint4)(CODES(4), CODES(5), CODES(6), CODES(7)),
               (float4)(first.scale, second.scale, first.offset, second.offset)};
    if (MAX_CODE > 127) {  // `dot4` takes signed bytes, so the codes move down by 128
        w.low ^= EACH_BYTE(128u), w.high ^= EACH_BYTE(128u);
        w.factors.s23 -= 128 * w.factors.s01;
    }
    return w;
#else
    Block b = T(block)(tile, strip / 4, lane);
#define FOUR(i) (float4)(T(value)(b, i), T(value)(b, i + 1), T(value)(b, i + 2), T(value)(b, i + 3))
    return (Strip){as_uint4(FOUR(strip % 4 * 8)), as_uint4(FOUR(strip % 4 * 8 + 4)), (float4)0.0f};
#undef FOUR
#endif
}

// Adds the dot product of a strip of weights and one of inputs to `sum`.
INLINE float T(dot_strips)(Strip w, Strip x, float sum) {
#if !MAX_CODE
    float4 products = as_float4(w.low) * as_float4(x.low) + as_float4(w.high) * as_float4(x.high);
    return sum + (products.s0 + products.s1) + (products.s2 + products.s3);
#elif SCALES == 2
    float codes = dot16(w.low, x.low, 0) * w.factors.s0 + dot16(w.high, x.high, 0) * w.factors.s1;
    return sum + codes * x.factors.s0 - w.factors.s2 * x.factors.s1 - w.factors.s3 * x.factors.s2;
#else
    sum += dot16(w.high, x.high, dot16(w.low, x.low, 0)) * w.factors.s0 * x.factors.s0;
    return SIGNED_CODES ? sum : sum - w.factors.s2 * x.factors.s3;
#endif
}
