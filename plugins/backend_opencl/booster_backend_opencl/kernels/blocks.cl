// The memory layout of a weight matrix, and the helpers that the decoders in `types/` share.
//
// A tile is TILE rows of the matrix. It keeps the GGUF blocks of those rows, interleaved: first
// each 16-bit field of all the rows, then each 32-bit word. So one decoder serves both kinds of
// device. On a CPU each SIMD lane decodes a row, and on a GPU each work-item does, with coalesced
// reads. The types `vuint`, `vint` and `vfloat` are 16 lanes on a CPU and scalars on a GPU,
// except that a work-item decodes four rows for the tensor cores.

typedef struct {
    global const ushort *fp16s;  // the 16-bit fields, which in most types are fp16 scales
    global const uint *words;
} Block;

#if WORK_GROUP_SIZE == 1
#define LANES 16
typedef uint16 vuint;
typedef int16 vint;
typedef float16 vfloat;
#define as_vint as_int16
#define as_vfloat as_float16
#define to_vfloat(ints) convert_float16(as_int16(ints))
INLINE vuint word(Block b, int i) { return ((global const unaligned_uint16 *)b.words)[i]; }
INLINE vuint fp16_bits(Block b, int i) {
    return convert_uint16(((global const unaligned_ushort16 *)b.fp16s)[i]);
}
INLINE vfloat fp16_value(Block b, int i) { return LOAD_FP16((global half *)b.fp16s + i * TILE); }
#elif defined(DECODES_FOUR_ROWS)
#define LANES 4
typedef uint4 vuint;
typedef int4 vint;
typedef float4 vfloat;
#define EACH_LANE(function, v) \
    (uint4)(function((v).s0), function((v).s1), function((v).s2), function((v).s3))
#define as_vint as_int4
#define as_vfloat as_float4
#define to_vfloat(ints) convert_float4(as_int4(ints))
INLINE vuint word(Block b, int i) { return *(global const uint4 *)(b.words + i * TILE); }
INLINE uint2 four_fp16s(Block b, int i) { return *(global const uint2 *)(b.fp16s + i * TILE); }
INLINE vuint fp16_bits(Block b, int i) { return convert_uint4(as_ushort4(four_fp16s(b, i))); }
INLINE vfloat fp16_value(Block b, int i) {
    uint2 bits = four_fp16s(b, i);
    return (float4)(unpack_fp16_pair(bits.x), unpack_fp16_pair(bits.y));
}
#else
#define LANES 1
#define EACH_LANE(function, v) function(v)
typedef uint vuint;
typedef int vint;
typedef float vfloat;
#define as_vint as_int
#define as_vfloat as_float
#define to_vfloat(ints) convert_float(as_int(ints))
INLINE vuint word(Block b, int i) { return b.words[i * TILE]; }
INLINE vuint fp16_bits(Block b, int i) { return b.fp16s[i * TILE]; }
INLINE vfloat fp16_value(Block b, int i) { return vload_half(i * TILE, (global half *)b.fp16s); }
#endif

// A group is 32 weights of a row. Each weight is `scale * code - offset`, and a word holds four
// codes. The file of each quantized type defines:
//   T(scale)       the Scale of a group, or of one `part` of 16 weights if SCALES is 2;
//   T(four_codes)  word `i` of a group's codes.
// A type whose blocks of 256 have integer sub-scales replaces T(scale) with:
//   T(block_scale)  and T(sub_scale), whose product is the scale;
//   T(block_minimum)  and T(sub_minimum), whose product is the offset, unless it has a zero code.
// An IQ type with a grid replaces T(four_codes) with:
//   T(grid_index)  the index in the grid of the group's point `n`;
//   T(signs)       the signs of eight weights, as the top bits of a word's nibbles.
typedef struct {
    vfloat scale, offset;
} Scale;

typedef struct {
    vuint codes[8];
    Scale scales[2];
} Group;

// The Scale of a type in which the code ZERO_CODE stands for the weight 0.
#define CENTERED(scale) (Scale){scale, (scale) * ZERO_CODE}

#define EACH_BYTE(bits) ((bits) * 0x01010101u)

INLINE vint signed_byte(vuint w, int i) { return as_vint(w << (24 - 8 * i)) >> 24; }
INLINE vuint unsigned_byte(vuint w, int i) { return w >> 8 * i & 255u; }

// Word `i` of a group's codes, from four words whose low nibbles are its first 16 weights.
INLINE vuint nibbles(Block b, int first_word, int i) {
    return word(b, first_word + i % 4) >> i / 4 * 4 & EACH_BYTE(15);
}

// Moves bit `from` of each byte to bit `to`, and clears the other bits.
INLINE vuint move_bit(vuint w, int from, int to) {
    return (from < to ? w << (to - from) : w >> (from - to)) & EACH_BYTE(1u << to);
}

// Replaces each of `count` vectors of indexes with the table's words. A CPU does that faster one by
// one, in memory, than with its gather instruction. `_model/codebooks.py` describes the tables.
INLINE void look_up_words(constant uint *table, vuint *indexes, int count) {
#if WORK_GROUP_SIZE == 1
    for (volatile uint *at = (uint *)indexes; count > 0; count--, at += LANES)
        UNROLLED_FOR (int lane = 0; lane < LANES; lane++) at[lane] = table[at[lane]];
#else
#define LOOK_UP(index) table[index]
    UNROLL_TO(i, count, 8) indexes[i] = EACH_LANE(LOOK_UP, indexes[i]);
#endif
}

#if WORK_GROUP_SIZE > 1
// Each byte of `indexes` is below 16, and selects one of the table's 16 bytes. A CPU has its own.
INLINE uint look_up_lane(constant uint *table, uint indexes) {
    uint within = indexes & EACH_BYTE(7), is_high = (indexes >> 3 & EACH_BYTE(1)) * 255;
    uint low = pick_bytes(table[0], table[1], within);
    uint high = pick_bytes(table[2], table[3], within);
    return (low & ~is_high) | (high & is_high);
}

INLINE vuint look_up_bytes(constant uint *table, vuint indexes) {
#define LOOK_UP_BYTES(word) look_up_lane(table, word)
    return EACH_LANE(LOOK_UP_BYTES, indexes);
}
#endif

// Expands seven sign bits to eight. The eighth makes the number of minus signs even.
INLINE vuint eight_signs(vuint seven) {
    // Four copies, seven bits apart, put signs j and j + 4 at the tops of the nibbles of byte j.
    vuint signs = seven * (0x00204081u << 3) & EACH_BYTE(0x88);
    return signs | (signs * 0x11111111u & 0x80000000u);  // the top nibble sums all the others
}

// The IQ types store the scale 2 * n + 1 as n.
INLINE vint odd_scale(vuint n) { return as_vint(2u * n + 1u); }

// Q4_K and Q5_K begin alike: two fp16 scales, then eight 6-bit scales and minimums in three words.
// `first_word` is 0 for a scale and 1 for a minimum.
INLINE vint k_sub_scale(Block b, int group, int first_word) {
    int shift = group % 4 * 8;
    vuint bits = word(b, first_word) >> shift;
    if (group < 4) return as_vint(bits & 63u);
    return as_vint((word(b, 2) >> (shift + 4 * first_word) & 15u) | (bits >> 2 & 48u));
}
