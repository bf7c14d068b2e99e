// A matrix times rows on a GPU, with a row of it for each work-item. Compiled for each type.

#ifndef SLICES
#define SLICES (TEAM / TILE)

INLINE void finish(STEP, int column, int row, float sum) {
    if (s->gain) sum *= c->vectors[s->gain + column];
    if (s->bias) sum += c->vectors[s->bias + column];
    if (s->cap) sum = s->cap * tanh(sum / s->cap);
    target_row(c, s, row)[column] = sum;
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
INLINE void T(sliced)(STEP, const int most) {
    int tile = get_group_id(0), first = get_group_id(1) * most;
    int lane = MEMBER % TILE, slice = MEMBER / TILE, rows = min(count_rows(c, s) - first, most);
    global const uchar *packed = T(tile)(c, s, tile);
    float sums[FEW_ROWS], weights[32];
    UP_TO(r, most, FEW_ROWS) sums[r] = 0.0f;
    for (uint group = slice; group < s->width / 32; group += SLICES) {
        T(expand)(packed, group, lane, weights);
        UP_TO(r, most, FEW_ROWS) {
            size_t at = s->operand + (size_t)(first + min(r, rows - 1)) * s->width + group * 32;
            DOT_GROUP(sums[r], weights, c->scratch + at)
        }
    }
    UP_TO(r, most, FEW_ROWS) c->shared[r * TEAM + MEMBER] = sums[r];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int r = slice; r < rows; r += SLICES) {
        float sum = 0.0f;
        for (int i = 0; i < SLICES; i++) sum += c->shared[r * TEAM + i * TILE + lane];
        finish(c, s, tile * TILE + lane, first + r, sum);
    }
}

TEAM_KERNEL T(product_one)(BUFFERS, int step) {
    ENTER(TEAM);
    T(sliced)(c, s, 1);
}

TEAM_KERNEL T(product_few)(BUFFERS, int step) {
    ENTER(FEW_ROWS * TEAM);
    T(sliced)(c, s, FEW_ROWS);
}

// A team takes several tiles, and shares each group of MANY_ROWS rows through local memory.
TEAM_KERNEL T(product_many)(BUFFERS, int step) {
    ENTER(MANY_ROWS * 32);
    int column = get_global_id(0), first = get_group_id(1) * MANY_ROWS;
    int rows = min(count_rows(c, s) - first, MANY_ROWS);
    global const uchar *packed = T(tile)(c, s, min(column, (int)s->height - 1) / TILE);
    global const float *x = c->scratch + s->operand + (size_t)first * s->width;
    float sums[MANY_ROWS], weights[32];
    UNROLLED (int r = 0; r < MANY_ROWS; r++) sums[r] = 0.0f;
    for (uint group = 0; group < s->width / 32; group++) {
        SHARE_OUT(i, MANY_ROWS * 32)
            shared[i] = x[min(i / 32, rows - 1) * s->width + group * 32 + i % 32];
        barrier(CLK_LOCAL_MEM_FENCE);
        T(expand)(packed, group, column % TILE, weights);
        UNROLLED (int r = 0; r < MANY_ROWS; r++) DOT_GROUP(sums[r], weights, shared + r * 32)
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    UNROLLED (int r = 0; r < MANY_ROWS; r++)
        if (r < rows && column < s->height) finish(c, s, column, first + r, sums[r]);
}

TEAM_KERNEL T(embed_rows)(BUFFERS, int step) {
    ENTER(1);
    T(embed)(c, s, get_group_id(0));
}
