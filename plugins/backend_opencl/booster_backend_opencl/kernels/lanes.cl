// How a matrix lies in memory, and what the files in `types/` decode it with.
//
// A tile is TILE rows. Its blocks are those of the GGUF file, interleaved: first each 16-bit field
// of all its rows, then each 32-bit word. So one source decodes a row in each lane of a vector on
// a CPU, and a row in each work-item on a GPU, where neighbours read neighbouring words.

typedef struct {
    global const ushort *halves;
    global const uint *words;
} Block;

#if TEAM == 1
#define LANES 16
typedef uint16 vuint;
typedef int16 vint;
typedef float16 vfloat;
#define as_vint as_int16
#define as_vfloat as_float16
#define to_vfloat(ints) convert_float16(as_int16(ints))
INLINE vuint word(Block b, int i) { return vload16(i, b.words); }
INLINE vuint half_bits(Block b, int i) { return convert_uint16(vload16(i, b.halves)); }
INLINE vfloat half_value(Block b, int i) { return LOAD_HALVES((global half *)b.halves + i * TILE); }
#else
#define LANES 1
typedef uint vuint;
typedef int vint;
typedef float vfloat;
#define as_vint as_int
#define as_vfloat as_float
#define to_vfloat(ints) convert_float(as_int(ints))
INLINE vuint word(Block b, int i) { return b.words[i * TILE]; }
INLINE vuint half_bits(Block b, int i) { return b.halves[i * TILE]; }
INLINE vfloat half_value(Block b, int i) { return vload_half(i * TILE, (global half *)b.halves); }
#endif

// A group is 32 weights of a row, each `scale * code - offset`. A word holds four codes.
// Each type's file has a function for a group's scale, or for that of each 16 weights, and one for
// a word of its codes. A type with a grid has two in place of that: one for each choice of a point,
// and one for the signs of each eight weights, as the top bits of a word's nibbles.
typedef struct {
    vfloat scale, offset;
} Scale;

typedef struct {
    vuint codes[8];
    Scale scales[2];
} Group;

INLINE Scale centered(vfloat scale, float zero_code) { return (Scale){scale, scale * zero_code}; }

#define EACH_BYTE(bits) ((bits) * 0x01010101u)

INLINE vint signed_byte(vuint w, int i) { return as_vint(w << (24 - 8 * i)) >> 24; }
INLINE vuint unsigned_byte(vuint w, int i) { return w >> 8 * i & 255u; }

// Word `i` of a group's codes, from four words whose low nibbles are its first 16 weights.
INLINE vuint nibbles(Block b, int first_word, int i) {
    return word(b, first_word + i % 4) >> i / 4 * 4 & EACH_BYTE(15);
}

// Bit `from` of each byte, alone and in the place of bit `to`.
INLINE vuint move_bit(vuint w, int from, int to) {
    return (from < to ? w << (to - from) : w >> (from - to)) & EACH_BYTE(1u << to);
}

// `_model/codebooks.py` describes the tables that the IQ types look up.
// Replaces each of `count` vectors of indexes by the table's words. A processor does that quicker
// one by one, in memory, than with its gather instruction.
INLINE void look_up_words(constant uint *table, vuint *indexes, int count) {
    for (volatile uint *at = (uint *)indexes; count > 0; count--, at += LANES)
        UNROLLED (int lane = 0; lane < LANES; lane++) at[lane] = table[at[lane]];
}

#if !X86
// Each byte of `indexes` is below 16.
INLINE vuint look_up_bytes(constant uint *table, vuint indexes) {
    vuint found = 0u;
    UNROLLED (int shift = 0; shift < 32; shift += 8) {
        vuint index = indexes >> shift & 15u;
        vuint low = index < 4u ? (vuint)table[0] : (vuint)table[1];
        vuint high = index < 12u ? (vuint)table[2] : (vuint)table[3];
        found |= ((index < 8u ? low : high) >> (index & 3u) * 8u & 255u) << shift;
    }
    return found;
}
#endif

// The eighth sign makes the number of minuses even.
INLINE vuint eight_signs(vuint seven) {
    // Four copies, seven bits apart, put signs j and j + 4 at the tops of the nibbles of byte j.
    vuint signs = seven * (0x00204081u << 3) & EACH_BYTE(0x88);
    return signs | (signs * 0x11111111u & 0x80000000u);  // the top nibble sums all the others
}

INLINE vfloat odd_scale(vuint n) { return to_vfloat(2u * n + 1u); }

// Q4_K and Q5_K begin alike: two halves, and eight 6-bit scales and minimums in three words.
INLINE Scale k_scale(Block b, int group) {
    int shift = group % 4 * 8;
    vuint scale = word(b, 0) >> shift, least = word(b, 1) >> shift;
    if (group >= 4) {
        vuint low = word(b, 2) >> shift;
        scale = (low & 15u) | (scale >> 2 & 48u);
        least = (low >> 4 & 15u) | (least >> 2 & 48u);
    }
    vfloat offset = half_value(b, 1) * to_vfloat(least & 63u);
    return (Scale){half_value(b, 0) * to_vfloat(scale & 63u), offset};
}
