// Rounds the input of a matmul to integers, with a scale for each 32 values.

// For weights whose codes are unsigned.
typedef struct {
    int codes[8];  // four signed bytes each
    float scale;
    float sums[2];  // of the rounded values: all 32, and the last 16
    float unused;
} ByteGroup;

// For weights that are signed bytes, whose products with bytes would overflow a short. Twelve bits
// are used.
typedef struct {
    int codes[16];  // two shorts each: values 0 and 2, 1 and 3, 4 and 6, and so on
    float scale;
} ShortGroup;

APART void round_row(DOING(Round), int row) {
    const Round own = *op;
    global const float16 *x = row_of(c, own.source, row);
    global float *rounded = floats_of(c, own.target, row);
    for (int group = 0; group < own.source.width / 32; group++) {
        float16 a = x[2 * group], b = x[2 * group + 1];
        // Compared as integers, so that a NaN is the largest and reaches the result.
        int16 size_a = as_int16(a) & INT_MAX, size_b = as_int16(b) & INT_MAX;
        int16 m16 = LARGER(size_a, size_b);
        int8 m8 = LARGER(m16.lo, m16.hi);
        int4 m4 = LARGER(m8.lo, m8.hi);
        int2 m2 = LARGER(m4.lo, m4.hi);
        float largest = as_float(LARGER(m2.x, m2.y));
        float inverse = largest > 1e-30f ? 1.0f / largest : 0.0f;
        if (!own.to_shorts) {
            global ByteGroup *to = (global ByteGroup *)rounded + group;
            int16 p = nearest16(a * (127 * inverse)), q = nearest16(b * (127 * inverse));
            ((global char16 *)to->codes)[0] = __builtin_convertvector(p, char16);
            ((global char16 *)to->codes)[1] = __builtin_convertvector(q, char16);
            to->scale = largest / 127;
            to->sums[0] = sum16(convert_float16(p + q)) * to->scale;
            to->sums[1] = sum16(convert_float16(q)) * to->scale;
        } else {
            global ShortGroup *to = (global ShortGroup *)rounded + group;
            short16 p = __builtin_convertvector(nearest16(a * (2047 * inverse)), short16);
            short16 q = __builtin_convertvector(nearest16(b * (2047 * inverse)), short16);
            ((global LooseUshorts *)to->codes)[0] = as_ushort16(p.s021346578a9bcedf);
            ((global LooseUshorts *)to->codes)[1] = as_ushort16(q.s021346578a9bcedf);
            to->scale = largest / (2047 * 256);  // the weights come multiplied by 256
        }
    }
}
