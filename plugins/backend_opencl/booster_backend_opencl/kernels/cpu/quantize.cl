// Quantizes the input of a matmul, with one scale for each 32 values. `InputQuant` in
// `_model/types.py` says which weight types need which format.

typedef struct {
    int codes[8];  // four signed bytes each
    float scale;
    float sum, part_sums[2];  // sums of the quantized values: all 32, and each 16
} Int8Group;

typedef struct {
    int codes[16];  // two shorts each: values 0 and 2, 1 and 3, 4 and 6, and so on
    float scale;
} Int16Group;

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

// `bounds` are sums of inputs that must fit the range of an int8 too.
INLINE void quantize_int8(float16 a, float16 b, float16 bounds, global Int8Group *to) {
    float largest = max_abs(a, b, bounds);
    float inverse = largest > 1e-30f ? 127 / largest : 0.0f;
    int16 p = round16(a * inverse), q = round16(b * inverse);
    ((global char16 *)to->codes)[0] = __builtin_convertvector(p, char16);
    ((global char16 *)to->codes)[1] = __builtin_convertvector(q, char16);
    to->scale = largest / 127;
    float first = sum16(convert_float16(p)), second = sum16(convert_float16(q));
    to->sum = (first + second) * to->scale;
    to->part_sums[0] = first * to->scale, to->part_sums[1] = second * to->scale;
}

INLINE void quantize_int16(float16 a, float16 b, global Int16Group *to) {
    float largest = max_abs(a, b, 0.0f);
    float inverse = largest > 1e-30f ? 1.0f / largest : 0.0f;
    short16 p = __builtin_convertvector(round16(a * (2047 * inverse)), short16);
    short16 q = __builtin_convertvector(round16(b * (2047 * inverse)), short16);
    ((global UnalignedUshorts *)to->codes)[0] = as_ushort16(p.s021346578a9bcedf);
    ((global UnalignedUshorts *)to->codes)[1] = as_ushort16(q.s021346578a9bcedf);
    to->scale = largest / (2047 * 256);  // the weights come multiplied by 256
}

CPU_NOINLINE void quantize_row(OP_PARAMS(Quantize), int row) {
    const Quantize args = *op;
    global const float16 *x = row_of(c, args.source, row);
    global Int8Group *bytes = (global Int8Group *)floats_of(c, args.target, row);
    global Int16Group *shorts = (global Int16Group *)floats_of(c, args.target, row);
    for (int group = 0; group < args.source.width / 32; group++) {
        float16 a = x[2 * group], b = x[2 * group + 1];
        if (args.input_quant == TO_INT16) {
            quantize_int16(a, b, shorts + group);
        } else if (args.input_quant == TO_INT8) {
            quantize_int8(a, b, 0.0f, bytes + group);
        } else if (args.input_quant == TO_INT8_PAIRS) {
            quantize_int8(a, b, pair_sums(a, b), bytes + group);
        } else {  // rounding four values may add 2 to their sum
            quantize_int8(a, b, quad_bounds(a, b) * (127.0f / (136 - 2)), bytes + group);
        }
    }
}
