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

// 32 weights of a row, each `scale * code - offset`. A word of `codes` holds four, one a byte.
// Types with two scales use the second for the last 16 weights.
typedef struct {
    vuint codes[8];
    vfloat scale[2], offset[2];
} Group;

#define EACH_BYTE(bits) ((bits) * 0x01010101u)

INLINE vint signed_byte(vuint w, int i) { return as_vint(w << (24 - 8 * i)) >> 24; }

// Q4_K and Q5_K begin alike: two halves, and eight 6-bit scales and minimums in three words.
INLINE void decode_k_scales(Block b, int group, Group *g) {
    int shift = group % 4 * 8;
    vuint scale = word(b, 0) >> shift, least = word(b, 1) >> shift;
    if (group >= 4) {
        vuint low = word(b, 2) >> shift;
        scale = (low & 15u) | (scale >> 2 & 48u);
        least = (low >> 4 & 15u) | (least >> 2 & 48u);
    }
    g->scale[0] = half_value(b, 0) * to_vfloat(scale & 63u);
    g->offset[0] = half_value(b, 1) * to_vfloat(least & 63u);
}
