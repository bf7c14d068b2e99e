// The matmul for a few rows on tensor cores. It divides the work as `matmul_few` does: a work-group
// takes one tile, or a gate's and an up's, and each warp takes a slice of its width.

GPU_KERNEL tensor_few(MATMUL_PARAMS) {
    KERNEL_PROLOGUE(SQUARE_FLOATS + WARPS * PASS_ROWS * SUMS_STRIDE);
    const Task task = FIND_TASK();
    if (can_skip(&task)) return;
    int slice, slices;
    global const uchar *tile = start_slice(&op, &task, &slice, &slices);
    prepare_epilogue(c, &op, &task);

    global const uint4 *inputs[B_FRAGMENTS];
    float4 sums[B_FRAGMENTS][2];
    UNROLLED_FOR (int n = 0; n < B_FRAGMENTS; n++) {
        inputs[n] = input_row(c, &op, &task, 8 * n + QUAD);
        sums[n][0] = sums[n][1] = 0.0f;
    }
    int groups = task.part.matrix.width / 32;
#define MULTIPLY_AS(name) \
    case name: multiply_slice_##name(tile, task.grid, groups, slice, slices, inputs, sums); break;
    switch (task.part.matrix.type) { EACH_TYPE(MULTIPLY_AS) }

    UNROLLED_FOR (int n = 0; n < B_FRAGMENTS; n++) store_sums(c, 8 * n, sums[n][0], sums[n][1]);
    barrier(CLK_LOCAL_MEM_FENCE);
    finish_rows(c, &op, &task, 0, slices);
}
