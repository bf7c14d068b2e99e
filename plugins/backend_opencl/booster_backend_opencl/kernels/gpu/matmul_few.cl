// The matmul for one row or a few, whose speed is that of reading the weights. A work-group takes
// one tile, or a gate's and an up's. Each work-item has a row of the tile, and each warp has a
// slice of its width, so that even a small matrix keeps many loads in flight.

#define STAGE_FLOATS (PANEL_ROWS * STAGED_STRIPS * 4 * STRIP_VECTORS)

GPU_KERNEL matmul_few(MATMUL_PARAMS) {
    KERNEL_PROLOGUE(SQUARE_FLOATS + LARGER(STAGE_FLOATS, WARPS * PASS_ROWS * SUMS_STRIDE));
    const Task task = FIND_TASK();
    if (can_skip(&task)) return;
    int slice, slices;
    global const uchar *tile = start_slice(&op, &task, &slice, &slices);
    prepare_epilogue(c, &op, &task);

    int strips = 0;
#define COUNT_AS(name) case name: strips = count_strips_##name(task.part.matrix); break;
    switch (task.part.matrix.type) { EACH_TYPE(COUNT_AS) }
    local Strip *inputs = (local Strip *)work_area(c);
    float sums[PANEL_ROWS];
    UNROLLED_FOR (int r = 0; r < PANEL_ROWS; r++) sums[r] = 0.0f;
    int first = 0;
    do {
        int count = min(strips - first, STAGED_STRIPS);
        UNROLLED_FOR (int r = 0; r < PANEL_ROWS; r++) {
            global const uint4 *from = input_row(c, &op, &task, r) + first * STRIP_VECTORS;
            local uint4 *to = (local uint4 *)(inputs + r * STAGED_STRIPS);
            UNROLLED_FOR (int i = 0; i < STAGED_STRIPS * STRIP_VECTORS; i += WORK_GROUP_SIZE)
                if (i + LOCAL_ID < count * STRIP_VECTORS) to[i + LOCAL_ID] = from[i + LOCAL_ID];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
#define MULTIPLY_AS(name)                                                                   \
    case name:                                                                              \
        multiply_staged_##name(tile, task.grid, inputs, first, count, slice, slices, sums); \
        break;
        switch (task.part.matrix.type) { EACH_TYPE(MULTIPLY_AS) }
        barrier(CLK_LOCAL_MEM_FENCE);
        first += STAGED_STRIPS;
    } while (first < strips);

    UNROLLED_FOR (int r = 0; r < PANEL_ROWS; r++)
        ((local float *)sums_of(c, WARP, r))[LANE] = sums[r];
    barrier(CLK_LOCAL_MEM_FENCE);
    finish_rows(c, &op, &task, 0, slices);
}
