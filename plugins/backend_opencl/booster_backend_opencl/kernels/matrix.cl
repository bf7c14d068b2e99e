// Reads a matrix as floats. Compiled once for each type, whose name `T` appends.

#define BLOCK_GROUPS (BLOCK_VALUES / 32)
#define BLOCK_BYTES (TILE * (2 * BLOCK_HALVES + 4 * BLOCK_WORDS))

// Tiles are counted through all of a matrix's experts.
INLINE global const uchar *T(tile)(const Context *c, Matrix matrix, size_t tile) {
    size_t tile_bytes = (size_t)(matrix.width / BLOCK_VALUES) * BLOCK_BYTES;
    return c->matrices + (size_t)matrix.at * 64 + tile * tile_bytes;
}

// The block that holds a group of a tile. `lane` is 0 where a vector has all the lanes.
INLINE Block T(block)(global const uchar *tile, uint group, int lane) {
    global const ushort *halves =
        (global const ushort *)(tile + group / BLOCK_GROUPS * BLOCK_BYTES);
    Block b = {halves + lane, (global const uint *)(halves + BLOCK_HALVES * TILE) + lane};
    return b;
}

#if POINTS
// The points that some neighbouring groups choose from the grid.
INLINE void T(find_points)(Block b, int first, const int groups, vuint *points) {
    UP_TO(i, groups, BLOCK_GROUPS)
        UNROLLED (int n = 0; n < POINTS; n++) points[i * POINTS + n] = T(choice)(b, first + i, n);
    look_up_words(T(grid), points, groups * POINTS);
}
#endif

#if LARGEST_CODE
// Word `i` of a group's codes. Only a type with a grid reads the group's `points`.
INLINE vuint T(code_word)(Block b, int group, int i, const vuint *points) {
#if POINTS
    vuint signs = T(signs)(b, group, i / 2);
    vuint ranks = POINTS == 8 ? points[i] | (signs >> i % 2 * 4 & EACH_BYTE(8))
                              : (points[i / 2] | signs) >> i % 2 * 4 & EACH_BYTE(15);
    return look_up_bytes(T(codes), ranks);
#else
    return T(four_codes)(b, group, i);
#endif
}

INLINE void T(decode)(Block b, int group, Group *g) {
    vuint points[8];
#if POINTS
    T(find_points)(b, group, 1, points);
#endif
    UNROLLED (int i = 0; i < 8; i++) g->codes[i] = T(code_word)(b, group, i, points);
    UNROLLED (int part = 0; part < SCALES; part++) g->scales[part] = T(scale)(b, group, part);
}
#endif

INLINE void T(expand)(global const uchar *tile, uint group, int lane, vfloat weights[32]) {
    Block b = T(block)(tile, group, lane);
#if LARGEST_CODE
    Group g;
    T(decode)(b, group % BLOCK_GROUPS, &g);
    UNROLLED (int i = 0; i < 32; i++) {
        int part = i * SCALES / 32;
        vuint four = g.codes[i / 4];
        vfloat code = SIGNED_CODES ? to_vfloat(signed_byte(four, i % 4))
                                   : to_vfloat(unsigned_byte(four, i % 4));
        weights[i] = code * g.scales[part].scale - g.scales[part].offset;
    }
#else
    UNROLLED (int i = 0; i < 32; i++) weights[i] = T(value)(b, i);
#endif
}

APART void T(embed)(DOING(Embed), int at) {
    global const Row *row = batch_row(c, at);
    uint index = op->index == POSITION ? row->position : row->token;
    if (op->index == SEGMENT) index = row->flag;
    index -= op->first;
    global float *x = floats_of(c, op->target, at);
    float scale = op->scale;
    SHARE_OUT(group, op->matrix.width / 32) {
        if (index < op->matrix.height) {
            vfloat weights[32];
            int lane = index % TILE;
            T(expand)(T(tile)(c, op->matrix, index / TILE), group, TEAM > 1 ? lane : 0, weights);
            for (int i = 0; i < 32; i++)
                x[group * 32 + i] = ((float *)(weights + i))[TEAM > 1 ? 0 : lane] * scale;
        } else {
            for (int i = 0; i < 32; i++) x[group * 32 + i] = 0.0f;
        }
    }
}
