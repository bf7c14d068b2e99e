// Dequantizes a matrix, and looks up embeddings. This file is compiled once for each weight type,
// and T(name) appends the type's name.

#define BLOCK_GROUPS (BLOCK_VALUES / 32)
#define BLOCK_BYTES (TILE * (2 * BLOCK_FP16S + 4 * BLOCK_WORDS))

// The address of a tile. Tiles are numbered across all the experts of a matrix.
INLINE global const uchar *T(tile)(const Context *c, Matrix matrix, size_t tile) {
    size_t tile_bytes = (size_t)(matrix.width / BLOCK_VALUES) * BLOCK_BYTES;
    return c->matrices + (size_t)matrix.offset * 64 + tile * tile_bytes;
}

// The block that holds one group of a tile. `lane` is 0 on a CPU, where a vector has all the lanes.
INLINE Block T(block)(global const uchar *tile, uint group, int lane) {
    global const ushort *fp16s =
        (global const ushort *)(tile + group / BLOCK_GROUPS * BLOCK_BYTES);
    Block b = {fp16s + lane, (global const uint *)(fp16s + BLOCK_FP16S * TILE) + lane};
    return b;
}

#if HAS_SUB_SCALES
#if !HAS_MINIMUM
INLINE vfloat T(block_minimum)(Block b) { return T(block_scale)(b) * ZERO_CODE; }
INLINE vint T(sub_minimum)(Block b, int group, int part) { return T(sub_scale)(b, group, part); }
#endif

INLINE Scale T(scale)(Block b, int group, int part) {
    vfloat scale = T(block_scale)(b) * to_vfloat(T(sub_scale)(b, group, part));
    if (!HAS_MINIMUM) return CENTERED(scale);
    return (Scale){scale, T(block_minimum)(b) * to_vfloat(T(sub_minimum)(b, group, part))};
}
#endif

#if POINTS
// Looks up the grid points of `groups` consecutive groups.
INLINE void T(find_points)(Block b, int first, const int groups, vuint *points) {
    UNROLL_TO(i, groups, BLOCK_GROUPS)
        UNROLLED_FOR (int n = 0; n < POINTS; n++)
            points[i * POINTS + n] = T(grid_index)(b, first + i, n);
    look_up_words(T(grid), points, groups * POINTS);
}

// Word `i` of a group's codes, from the grid point that it lies in.
INLINE vuint T(point_codes)(Block b, int group, int i, vuint point) {
    vuint signs = T(signs)(b, group, i / 2);
    vuint ranks = POINTS == 8 ? point | (signs >> i % 2 * 4 & EACH_BYTE(8))
                              : (point | signs) >> i % 2 * 4 & EACH_BYTE(15);
    return look_up_bytes(T(codes), ranks);
}
#endif

#if MAX_CODE
// Word `i` of a group's codes. Only a type with a grid reads the group's `points`.
INLINE vuint T(code_word)(Block b, int group, int i, const vuint *points) {
#if POINTS
    return T(point_codes)(b, group, i, points[i * POINTS / 8]);
#else
    return T(four_codes)(b, group, i);
#endif
}

#if WORK_GROUP_SIZE > 1
// Word `i` of a group's codes in a GPU's matmul, which has any grid in global memory.
INLINE vuint T(codes_from_grid)(Block b, int group, int i, global const uint *grid) {
#if POINTS
#define GRID_POINT(index) grid[index]
    vuint indexes = T(grid_index)(b, group, i * POINTS / 8);
    return T(point_codes)(b, group, i, EACH_LANE(GRID_POINT, indexes));
#else
    return T(four_codes)(b, group, i);
#endif
}
#endif

INLINE void T(decode)(Block b, int group, Group *g) {
    vuint points[8];
#if POINTS
    T(find_points)(b, group, 1, points);
#endif
    UNROLLED_FOR (int i = 0; i < 8; i++) g->codes[i] = T(code_word)(b, group, i, points);
    UNROLLED_FOR (int part = 0; part < SCALES; part++) g->scales[part] = T(scale)(b, group, part);
}
#endif

// Writes the 32 weights of one group as floats.
INLINE void T(dequantize)(global const uchar *tile, uint group, int lane, vfloat weights[32]) {
    Block b = T(block)(tile, group, lane);
#if MAX_CODE
    Group g;
    T(decode)(b, group % BLOCK_GROUPS, &g);
    UNROLLED_FOR (int i = 0; i < 32; i++) {
        int part = i * SCALES / 32;
        vuint four = g.codes[i / 4];
        vfloat code = SIGNED_CODES ? to_vfloat(signed_byte(four, i % 4))
                                   : to_vfloat(unsigned_byte(four, i % 4));
        weights[i] = code * g.scales[part].scale - g.scales[part].offset;
    }
#else
    UNROLLED_FOR (int i = 0; i < 32; i++) weights[i] = T(value)(b, i);
#endif
}

CPU_EXTERN void T(embed)(OP_PARAMS(Embed), int row_index) {
    global const Row *row = batch_row(c, row_index);
    uint index = op->index == POSITION ? row->position : row->token;
    if (op->index == SEGMENT) index = row->flag;
    index -= op->first_row;
    global float *x = floats_of(c, op->target, row_index);
    float scale = op->scale;
    PARALLEL_FOR(group, op->matrix.width / 32) {
        if (index < op->matrix.height) {
            vfloat weights[32];
            int lane = index % TILE;
            T(dequantize)(T(tile)(c, op->matrix, index / TILE), group,
                          WORK_GROUP_SIZE > 1 ? lane : 0, weights);
            for (int i = 0; i < 32; i++)
                x[group * 32 + i] =
                    ((float *)(weights + i))[WORK_GROUP_SIZE > 1 ? 0 : lane] * scale;
        } else {
            for (int i = 0; i < 32; i++) x[group * 32 + i] = 0.0f;
        }
    }
}
