// Rounds the input of a matmul to integers, with a scale for each 32 values. `Rounding` in
// `_model/types.py` says which weights take which form.

typedef struct {
    int codes[8];  // four signed bytes each
    float scale;
    float sum, half_sums[2];  // of the rounded values: all 32, and each 16
} ByteGroup;

typedef struct {
    int codes[16];  // two shorts each: values 0 and 2, 1 and 3, 4 and 6, and so on
    float scale;
} ShortGroup;

INLINE float16 size16(float16 x) { return as_float16(as_int16(x) & INT_MAX); }

// Compared as integers, so that a NaN is the largest and reaches the result.
INLINE float largest_size(float16 a, float16 b, float16 more) {
    int16 m16 = LARGER(LARGER(as_int16(size16(a)), as_int16(size16(b))), as_int16(size16(more)));
    int8 m8 = LARGER(m16.lo, m16.hi);
    int4 m4 = LARGER(m8.lo, m8.hi);
    int2 m2 = LARGER(m4.lo, m4.hi);
    return as_float(LARGER(m2.x, m2.y));
}

INLINE float16 pair_sums(float16 a, float16 b) {
    return (float16)(a.even, b.even) + (float16)(a.odd, b.odd);
}

// For each pair and the pair in the next word, the sum of their positive values or that of their
// negative ones, whichever is larger.
INLINE float16 quad_bounds(float16 a, float16 b) {
    float16 sums = pair_sums(a, b), sizes = pair_sums(size16(a), size16(b));
    sums += sums.s23016745ab89efcd, sizes += sizes.s23016745ab89efcd;
    return 0.5f * (size16(sums) + sizes);
}

INLINE void round_to_bytes(float16 a, float16 b, float16 bounds, global ByteGroup *to) {
    float largest = largest_size(a, b, bounds);
    float inverse = largest > 1e-30f ? 127 / largest : 0.0f;
    int16 p = nearest16(a * inverse), q = nearest16(b * inverse);
    ((global char16 *)to->codes)[0] = __builtin_convertvector(p, char16);
    ((global char16 *)to->codes)[1] = __builtin_convertvector(q, char16);
    to->scale = largest / 127;
    float first = sum16(convert_float16(p)), second = sum16(convert_float16(q));
    to->sum = (first + second) * to->scale;
    to->half_sums[0] = first * to->scale, to->half_sums[1] = second * to->scale;
}

INLINE void round_to_shorts(float16 a, float16 b, global ShortGroup *to) {
    float largest = largest_size(a, b, 0.0f);
    float inverse = largest > 1e-30f ? 1.0f / largest : 0.0f;
    short16 p = __builtin_convertvector(nearest16(a * (2047 * inverse)), short16);
    short16 q = __builtin_convertvector(nearest16(b * (2047 * inverse)), short16);
    ((global LooseUshorts *)to->codes)[0] = as_ushort16(p.s021346578a9bcedf);
    ((global LooseUshorts *)to->codes)[1] = as_ushort16(q.s021346578a9bcedf);
    to->scale = largest / (2047 * 256);  // the weights come multiplied by 256
}

APART void round_row(DOING(Round), int row) {
    const Round own = *op;
    global const float16 *x = row_of(c, own.source, row);
    global ByteGroup *bytes = (global ByteGroup *)floats_of(c, own.target, row);
    global ShortGroup *shorts = (global ShortGroup *)floats_of(c, own.target, row);
    for (int group = 0; group < own.source.width / 32; group++) {
        float16 a = x[2 * group], b = x[2 * group + 1];
        if (own.rounding == TO_SHORTS) {
            round_to_shorts(a, b, shorts + group);
        } else if (own.rounding == TO_BYTES) {
            round_to_bytes(a, b, 0.0f, bytes + group);
        } else if (own.rounding == TO_BYTE_PAIRS) {
            round_to_bytes(a, b, pair_sums(a, b), bytes + group);
        } else {  // rounding four values may add 2 to their sum
            round_to_bytes(a, b, quad_bounds(a, b) * (127.0f / (136 - 2)), bytes + group);
        }
    }
}
