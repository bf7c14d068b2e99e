// GPU entry points for the operations whose code is shared with the CPU. A work-group runs a task.

GPU_KERNEL rows_kernel(BUFFERS, int op_index) {
    KERNEL_PROLOGUE(Operation, 2 * WORK_GROUP_SIZE);
    run_row_step(c, op, get_group_id(0));
}

GPU_KERNEL sort_kernel(BUFFERS, int op_index) {
    KERNEL_PROLOGUE(SortByExpert, 1);
    sort_by_expert(c, op);
}

GPU_KERNEL convolve_kernel(BUFFERS, int op_index) {
    KERNEL_PROLOGUE(Convolve, 1);
    convolve(c, op, get_group_id(0));
}

GPU_KERNEL delta_rule_kernel(BUFFERS, int op_index) {
    KERNEL_PROLOGUE(DeltaRule, 1);
    delta_rule(c, op, get_group_id(0));
}
