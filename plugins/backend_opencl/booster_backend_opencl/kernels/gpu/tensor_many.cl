// The matmul for prompts on tensor cores. It is compiled for one weight type.
//
// Each warp takes one tile and the whole panel, so a weight is decoded once. The panel's inputs
// pass through local memory a step at a time, and both they and the weights are fetched ahead.

#define ROW_VECTORS 9  // a step of an input row is 8 uint4, and one more spreads rows over banks
#define STAGE_VECTORS (PANEL_ROWS * ROW_VECTORS)
#define STAGES (PANEL_ROWS > 64 ? 2 : 3)
#define OWN_ROWS (PANEL_ROWS * 8 / WORK_GROUP_SIZE)  // of which a work-item copies one uint4 a step
#define PREFETCH_STEPS 8

INLINE local uint4 *stage_of(const Context *c, int step) {
    return (local uint4 *)work_area(c) + step % STAGES * STAGE_VECTORS;
}

INLINE void copy_step(const Context *c, const uint row_offsets[OWN_ROWS], int step, int groups) {
    local uint4 *stage = stage_of(c, step);
    global const uint4 *from = (global const uint4 *)c->scratch;
    from += min(8 * step + LOCAL_ID % 8, 4 * groups - 1);
    UNROLLED_FOR (int i = 0; i < OWN_ROWS; i++) {
        int r = (i * WORK_GROUP_SIZE + LOCAL_ID) / 8;
        start_copy(stage + r * ROW_VECTORS + LOCAL_ID % 8, from + row_offsets[i]);
    }
    end_copies();
}

GPU_KERNEL tensor_many(MATMUL_PARAMS) {
    KERNEL_PROLOGUE(SQUARE_FLOATS +
                    LARGER(STAGES * STAGE_VECTORS * 4, WARPS * PASS_ROWS * SUMS_STRIDE));
    const Task task = FIND_TASK();
    if (can_skip(&task)) return;
    const int groups = task.part.matrix.width / 32, steps = (groups + 1) / 2;
    const int step_bytes = 2 * BLOCK_BYTES / BLOCK_GROUPS, tile_bytes = task.part.tile_size * 64;
    global const uchar *tile = tile_address(&op, &task, WARP);
    for (int at = 128 * LANE; at < min(PREFETCH_STEPS * step_bytes, tile_bytes); at += 128 * TILE)
        prefetch_line(tile + at);
    uint row_offsets[OWN_ROWS];
    UNROLLED_FOR (int i = 0; i < OWN_ROWS; i++) {
        int r = (i * WORK_GROUP_SIZE + LOCAL_ID) / 8;
        row_offsets[i] = input_row(c, &op, &task, r) - (global const uint4 *)c->scratch;
    }
    UNROLLED_FOR (int step = 0; step < STAGES - 1; step++) copy_step(c, row_offsets, step, groups);
    prepare_epilogue(c, &op, &task);

    float4 sums[B_FRAGMENTS][2];
    UNROLLED_FOR (int n = 0; n < B_FRAGMENTS; n++) sums[n][0] = sums[n][1] = 0.0f;
#if MAX_CODE
    WEIGHTS next = T(load_step)(tile, task.grid, 0, groups);
#endif
    _Pragma("unroll 1") for (int step = 0; step < steps; step++) {
        WAIT_FOR_COPIES(STAGES - 2);
        barrier(CLK_LOCAL_MEM_FENCE);
#if MAX_CODE
        WEIGHTS w = next;
        next = T(load_step)(tile, task.grid, min(step + 1, steps - 1), groups);
#else  // two steps of floats would take too many registers
        WEIGHTS w = T(load_step)(tile, task.grid, step, groups);
#endif
        copy_step(c, row_offsets, step + STAGES - 1, groups);
        UNROLLED_FOR (int at = 0; at < step_bytes; at += 128 * TILE) {
            int ahead = (step + PREFETCH_STEPS) * step_bytes + min(at + 128 * LANE, step_bytes - 1);
            prefetch_line(tile + min(ahead, tile_bytes - 1));
        }

        local const uint4 *inputs = stage_of(c, step) + QUAD * ROW_VECTORS + 2 * PLACE;
        UNROLLED_FOR (int h = 0; h < 2; h++) {
            Fragments first = T(fragments)(&w, 2 * h), second = T(fragments)(&w, 2 * h + 1);
            // Four fragments go together, so that no mma waits for the result of the one before.
            UNROLLED_FOR (int from = 0; from < B_FRAGMENTS; from += 4) {
                uint4 x[4];
                UNROLLED_FOR (int n = 0; n < 4; n++)
                    x[n] = inputs[(from + n) * 8 * ROW_VECTORS + h];
                UNROLLED_FOR (int n = 0; n < 4; n++) {
                    sums[from + n][0] = mma_bf16(first.upper, x[n].lo, sums[from + n][0]);
                    sums[from + n][1] = mma_bf16(first.lower, x[n].lo, sums[from + n][1]);
                }
                UNROLLED_FOR (int n = 0; n < 4; n++) {
                    sums[from + n][0] = mma_bf16(second.upper, x[n].hi, sums[from + n][0]);
                    sums[from + n][1] = mma_bf16(second.lower, x[n].hi, sums[from + n][1]);
                }
            }
        }
    }
    WAIT_FOR_COPIES(0);

    _Pragma("unroll 1")
    for (int first_row = 0; first_row < task.panel.count; first_row += PASS_ROWS) {
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLLED_FOR (int n = 0; n < B_FRAGMENTS; n++)
            if (8 * n / PASS_ROWS * PASS_ROWS == first_row)
                store_sums(c, 8 * n % PASS_ROWS, sums[n][0], sums[n][1]);
        barrier(CLK_LOCAL_MEM_FENCE);
        finish_rows(c, &op, &task, first_row, 1);
    }
}
