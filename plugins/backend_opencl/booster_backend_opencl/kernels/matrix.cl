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
        weights[i] = code * g.scale[part] - g.offset[part];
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
