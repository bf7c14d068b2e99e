// Runs `count` row-wise operations, whose code is shared with the CPU. A work-group takes a row.

GPU_KERNEL run_rows(BUFFERS, int op_index, int count) {
    KERNEL_PROLOGUE(2 * (WORK_GROUP_SIZE + 16));
    run_row_step(c, operations + op_index, count, get_group_id(0));
}
