// A matrix times a band of rows on a GPU, with a row of it for each work-item. Compiled for each
// type.

#ifndef SLICES
#define SLICES (TEAM / TILE)

// The host does not know how many bands the experts have, so it starts teams for the most that they
// can. A spare team gets a band with no rows.
INLINE Band own_band(DOING(Matmul), int most) {
    int band = get_group_id(1);
    return band < count_bands(c, op, most) ? find_band(c, op, band, most) : (Band){0, 0, 0};
}

// Rows past the band's end repeat its last one.
INLINE global const float *source_in_band(DOING(Matmul), Band band, int r) {
    int row = row_in_band(c, op, band, max(min(r, band.count - 1), 0));
    return floats_of(c, op->source, row / op->spread);
}

INLINE void finish(DOING(Matmul), Band band, int r, int column, float sum) {
    int own = band.expert * op->matrix.height + column;
    if (op->gain) sum *= c->vectors[op->gain + own];
    if (op->bias) sum += c->vectors[op->bias + own];
    floats_of(c, op->target, row_in_band(c, op, band, r))[column] = sum;
}

#define DOT_GROUP(sum, weights, row)                                                         \
    UNROLLED (int i = 0; i < 8; i++) {                                                       \
        float4 four = vload4(i, row);                                                        \
        sum += weights[4 * i] * four.x + weights[4 * i + 1] * four.y +                       \
               weights[4 * i + 2] * four.z + weights[4 * i + 3] * four.w;                    \
    }
#endif

// For up to `most` rows a team takes one tile, in slices of its width, so that small matrices too
// keep many work-items reading.
INLINE void T(sliced)(DOING(Matmul), const int most) {
    Band band = own_band(c, op, most);
    int tile = get_group_id(0), lane = MEMBER % TILE, slice = MEMBER / TILE;
    uint groups = band.count ? op->matrix.width / 32 : 0;
    global const uchar *packed =
        T(tile)(c, op->matrix, band.expert * (op->matrix.height / TILE) + tile);
    global const float *x[FEW_ROWS];
    float sums[FEW_ROWS], weights[32];
    UP_TO(r, most, FEW_ROWS) sums[r] = 0.0f, x[r] = source_in_band(c, op, band, r);
    for (uint group = slice; group < groups; group += SLICES) {
        T(expand)(packed, group, lane, weights);
        UP_TO(r, most, FEW_ROWS) DOT_GROUP(sums[r], weights, x[r] + group * 32)
    }
    UP_TO(r, most, FEW_ROWS) c->shared[r * TEAM + MEMBER] = sums[r];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int r = slice; r < band.count; r += SLICES) {
        float sum = 0.0f;
        for (int i = 0; i < SLICES; i++) sum += c->shared[r * TEAM + i * TILE + lane];
        finish(c, op, band, r, tile * TILE + lane, sum);
    }
}

TEAM_KERNEL T(matmul_one)(BUFFERS, int at) {
    ENTER(Matmul, TEAM);
    T(sliced)(c, op, 1);
}

TEAM_KERNEL T(matmul_few)(BUFFERS, int at) {
    ENTER(Matmul, FEW_ROWS * TEAM);
    T(sliced)(c, op, FEW_ROWS);
}

// A team takes several tiles, and shares each group of MANY_ROWS rows through local memory.
TEAM_KERNEL T(matmul_many)(BUFFERS, int at) {
    ENTER(Matmul, MANY_ROWS * 32);
    Band band = own_band(c, op, MANY_ROWS);
    int column = get_global_id(0), height = op->matrix.height;
    uint groups = band.count ? op->matrix.width / 32 : 1;
    global const uchar *packed =
        T(tile)(c, op->matrix, (band.expert * height + min(column, height - 1)) / TILE);
    float sums[MANY_ROWS], weights[32];
    UNROLLED (int r = 0; r < MANY_ROWS; r++) sums[r] = 0.0f;
    for (uint group = 0; group < groups; group++) {
        SHARE_OUT(i, MANY_ROWS * 32)
            shared[i] = source_in_band(c, op, band, i / 32)[group * 32 + i % 32];
        barrier(CLK_LOCAL_MEM_FENCE);
        T(expand)(packed, group, column % TILE, weights);
        UNROLLED (int r = 0; r < MANY_ROWS; r++) DOT_GROUP(sums[r], weights, shared + r * 32)
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    UNROLLED (int r = 0; r < MANY_ROWS; r++)
        if (r < band.count && column < height) finish(c, op, band, r, column, sums[r]);
}

TEAM_KERNEL T(embed_kernel)(BUFFERS, int at) {
    ENTER(Embed, 1);
    T(embed)(c, op, get_group_id(0));
}
