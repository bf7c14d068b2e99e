// The primitives in plain C. Each instruction set defines the same ones, with the same results.

// The registers hold the sums of this many tiles times this many rows in a matmul, and of this many
// queries times this many vectors in attention.
#define REGISTER_TILES 1
#define REGISTER_ROWS 1
#define REGISTER_QUERIES 3
#define REGISTER_SIDES 1

INLINE float16 from_fp16(ushort16 halves) {
    uint16 bits = convert_uint16(halves), size = bits & 0x7FFFu;
    uint16 normal = (size << 13) + (size < 0x7C00u ? (uint16)(112u << 23) : (uint16)(224u << 23));
    uint16 subnormal = as_uint16(convert_float16(as_int16(size)) * 0x1p-24f);
    return as_float16((size < 0x400u ? subnormal : normal) | (bits & 0x8000u) << 16);
}

// Rounds to the nearest. The numbers must be within the range of fp16, or be NaN.
INLINE ushort16 to_fp16(float16 x) {
    uint16 size = as_uint16(x) & 0x7FFFFFFFu;
    uint16 normal = (size - (112u << 23) + 0xFFFu + (size >> 13 & 1u)) >> 13;
    uint16 subnormal = as_uint16(as_float16(size) + 0.5f) - 0x3F000000u;
    uint16 bits = size > 0x7F800000u ? (uint16)0x7E00u : size < 113u << 23 ? subnormal : normal;
    return __builtin_convertvector(bits | (as_uint16(x) >> 16 & 0x8000u), ushort16);
}

// Each byte of `indexes` is below 16, and selects one of the table's 16 bytes.
INLINE uint16 look_up_bytes(constant uint *table, uint16 indexes) {
    for (int i = 0; i < 64; i++)
        ((uchar *)&indexes)[i] = ((constant uchar *)table)[((uchar *)&indexes)[i]];
    return indexes;
}

// Adds to each lane of `sum` the dot product of its four unsigned bytes in `codes` and the four
// signed bytes of `inputs`. An instruction set may define NEEDS_SIGNED_CODES instead.
static __attribute__((noinline)) int16 add_dot(int16 sum, uint16 codes, int inputs, int max_code) {
    for (int shift = 0; shift < 32; shift += 8)
        sum += as_int16(codes >> shift & 255u) * (char)(inputs >> shift);
    return sum;
}

// The same for two signed shorts.
INLINE int16 add_short_dot(int16 sum, int16 pairs, int inputs) {
    return sum + (as_int16(as_uint16(pairs) << 16) >> 16) * (short)inputs +
           (pairs >> 16) * (inputs >> 16);
}
