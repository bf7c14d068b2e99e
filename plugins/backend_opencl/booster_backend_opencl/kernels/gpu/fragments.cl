// A weight type's side of a matmul on tensor cores. Compiled once for each type.
//
// The weights are the matrices A of `tensor_cores.cl`, and the inputs its matrices B. A step is 64
// columns of a tile, which is two matrices A high and four wide. A quad takes four adjacent rows,
// and each of its work-items takes 16 adjacent columns of those rows, which it decodes as vectors
// of four. So the weights go from memory to the tensor cores through registers.

#ifndef CHUNK_STEPS  // this part is the same for all types
#define CHUNK_STEPS 4  // a whole number of blocks of any type
#define B_FRAGMENTS (PANEL_ROWS / 8)  // a matrix B is eight input rows

// A lane's 4 x 16 weights. A quantized weight is `scale * biased_byte(code) - offset`.
typedef struct {
    uint4 codes[4];
    float4 scale, offset;
} QuantizedWeights;

typedef struct {
    float4 columns[16];
} FloatWeights;

// Four columns of the lane's rows, as its parts of the two matrices A.
typedef struct {
    uint4 upper, lower;
} Fragments;

INLINE Fragments as_fragments(float4 a, float4 b, float4 c, float4 d) {
#define OF_ROWS(x, y) \
    (uint4)(bf16_pair(a.x, b.x), bf16_pair(a.y, b.y), bf16_pair(c.x, d.x), bf16_pair(c.y, d.y))
    return (Fragments){OF_ROWS(s0, s1), OF_ROWS(s2, s3)};
#undef OF_ROWS
}

INLINE float4 biased_bytes(uint4 w, int i) {
    return (float4)(biased_byte(w.s0, i), biased_byte(w.s1, i), biased_byte(w.s2, i),
                    biased_byte(w.s3, i));
}

// Writes the sums for eight input rows where the epilogue takes them.
INLINE void store_sums(const Context *c, int first_pass_row, float4 upper, float4 lower) {
    int r = first_pass_row + 2 * PLACE;
    sums_of(c, WARP, r)[QUAD] = (float4)(upper.s02, lower.s02);
    sums_of(c, WARP, r + 1)[QUAD] = (float4)(upper.s13, lower.s13);
}

// A matrix whose width is an odd number of groups ends in half a step. The lanes past its end
// take the group before, with weights of zero.
INLINE uint own_group(int step, int groups) { return min(2 * step + PLACE / 2, groups - 1); }
#endif

#undef WEIGHTS
#if MAX_CODE
#define WEIGHTS QuantizedWeights
#else
#define WEIGHTS FloatWeights
#endif

// `groups` counts the groups from `tile` to the end of its rows.
INLINE WEIGHTS T(load_step)(global const uchar *tile, global const uint *grid, int step,
                            int groups) {
    bool is_inside = BLOCK_GROUPS > 1 || 2 * step + PLACE / 2 < groups;
    uint group = BLOCK_GROUPS > 1 ? 2 * step + PLACE / 2 : own_group(step, groups);
    int part = PLACE % 2;
    Block b = T(block)(tile, group, 4 * QUAD);
    WEIGHTS w;
#if MAX_CODE
    group %= BLOCK_GROUPS;
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        w.codes[i] = T(codes_from_grid)(b, group, 4 * part + i, grid);
        if (SIGNED_CODES) w.codes[i] ^= EACH_BYTE(128u);
    }
    Scale scale = T(scale)(b, group, SCALES == 2 ? part : 0);
    w.scale = is_inside ? scale.scale : 0.0f;
    w.offset = is_inside ? scale.offset + (SIGNED_CODES ? 32896.0f : 32768.0f) * w.scale : 0.0f;
#else
    UNROLLED_FOR (int i = 0; i < 16; i++)
        w.columns[i] = is_inside ? T(value)(b, 16 * part + i) : 0.0f;
#endif
    return w;
}

// The lane's columns from 4 * n on.
INLINE Fragments T(fragments)(const WEIGHTS *w, int n) {
#if MAX_CODE
#define COLUMN(i) (biased_bytes(w->codes[n], i) * w->scale - w->offset)
#else
#define COLUMN(i) w->columns[4 * n + i]
#endif
    return as_fragments(COLUMN(0), COLUMN(1), COLUMN(2), COLUMN(3));
#undef COLUMN
}
