// Matmul on a GPU: the matrix times a panel of input rows, with a row of the matrix for each
// work-item. Compiled once for each type.

#ifndef SLICES  // this part is the same for all types
#define SLICES (WORK_GROUP_SIZE / TILE)

// The host does not know how many panels the experts have, so it launches work-groups for the
// largest possible number. A spare work-group gets an empty panel.
INLINE Panel own_panel(OP_PARAMS(Matmul), int max_rows) {
    int panel = get_group_id(1);
    return panel < count_panels(c, op, max_rows) ? find_panel(c, op, panel, max_rows)
                                                 : (Panel){0, 0, 0};
}

// Rows past the panel's end repeat its last row.
INLINE global const float *source_in_panel(OP_PARAMS(Matmul), Panel panel, int r) {
    int row = row_in_panel(c, op, panel, max(min(r, panel.count - 1), 0));
    return floats_of(c, op->source, row / op->fan_out);
}

// Applies the gain and the bias, and stores one result.
INLINE void store_result(OP_PARAMS(Matmul), Panel panel, int r, int column, float sum) {
    int weight_row = panel.expert * op->matrix.height + column;
    if (op->gain) sum *= c->vectors[op->gain + weight_row];
    if (op->bias) sum += c->vectors[op->bias + weight_row];
    floats_of(c, op->target, row_in_panel(c, op, panel, r))[column] = sum;
}

#define DOT_GROUP(sum, weights, row)                                      \
    UNROLLED_FOR (int i = 0; i < 8; i++) {                                \
        float4 four = vload4(i, row);                                     \
        sum += weights[4 * i] * four.x + weights[4 * i + 1] * four.y +    \
               weights[4 * i + 2] * four.z + weights[4 * i + 3] * four.w; \
    }
#endif

// The matmul for up to `max_rows` rows. A work-group takes one tile and splits its width into
// slices, so that even a small matrix keeps many work-items reading.
INLINE void T(matmul_sliced)(OP_PARAMS(Matmul), const int max_rows) {
    Panel panel = own_panel(c, op, max_rows);
    int tile = get_group_id(0), lane = LOCAL_ID % TILE, slice = LOCAL_ID / TILE;
    uint groups = panel.count ? op->matrix.width / 32 : 0;
    global const uchar *packed =
        T(tile)(c, op->matrix, panel.expert * (op->matrix.height / TILE) + tile);
    global const float *x[FEW_ROWS];
    float sums[FEW_ROWS], weights[32];
    UNROLL_TO(r, max_rows, FEW_ROWS) sums[r] = 0.0f, x[r] = source_in_panel(c, op, panel, r);
    for (uint group = slice; group < groups; group += SLICES) {
        T(dequantize)(packed, group, lane, weights);
        UNROLL_TO(r, max_rows, FEW_ROWS) DOT_GROUP(sums[r], weights, x[r] + group * 32)
    }
    UNROLL_TO(r, max_rows, FEW_ROWS) c->shared[r * WORK_GROUP_SIZE + LOCAL_ID] = sums[r];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int r = slice; r < panel.count; r += SLICES) {
        float sum = 0.0f;
        for (int i = 0; i < SLICES; i++) sum += c->shared[r * WORK_GROUP_SIZE + i * TILE + lane];
        store_result(c, op, panel, r, tile * TILE + lane, sum);
    }
}

GPU_KERNEL T(matmul_one)(BUFFERS, int op_index) {
    KERNEL_PROLOGUE(Matmul, WORK_GROUP_SIZE);
    T(matmul_sliced)(c, op, 1);
}

GPU_KERNEL T(matmul_few)(BUFFERS, int op_index) {
    KERNEL_PROLOGUE(Matmul, FEW_ROWS * WORK_GROUP_SIZE);
    T(matmul_sliced)(c, op, FEW_ROWS);
}

// The matmul for prefill. A work-group takes several tiles, and stages 32 columns of its MANY_ROWS
// input rows at a time in local memory.
GPU_KERNEL T(matmul_many)(BUFFERS, int op_index) {
    KERNEL_PROLOGUE(Matmul, MANY_ROWS * 32);
    Panel panel = own_panel(c, op, MANY_ROWS);
    int column = get_global_id(0), height = op->matrix.height;
    uint groups = panel.count ? op->matrix.width / 32 : 1;
    global const uchar *packed =
        T(tile)(c, op->matrix, (panel.expert * height + min(column, height - 1)) / TILE);
    float sums[MANY_ROWS], weights[32];
    UNROLLED_FOR (int r = 0; r < MANY_ROWS; r++) sums[r] = 0.0f;
    for (uint group = 0; group < groups; group++) {
        PARALLEL_FOR(i, MANY_ROWS * 32)
            shared[i] = source_in_panel(c, op, panel, i / 32)[group * 32 + i % 32];
        barrier(CLK_LOCAL_MEM_FENCE);
        T(dequantize)(packed, group, column % TILE, weights);
        UNROLLED_FOR (int r = 0; r < MANY_ROWS; r++) DOT_GROUP(sums[r], weights, shared + r * 32)
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    UNROLLED_FOR (int r = 0; r < MANY_ROWS; r++)
        if (r < panel.count && column < height) store_result(c, op, panel, r, column, sums[r]);
}

GPU_KERNEL T(embed_kernel)(BUFFERS, int op_index) {
    KERNEL_PROLOGUE(Embed, 1);
    T(embed)(c, op, get_group_id(0));
}
