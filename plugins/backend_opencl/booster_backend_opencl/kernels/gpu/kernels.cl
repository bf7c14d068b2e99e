// The kernels of the operations that a GPU does as a CPU does, with a team for each task.

TEAM_KERNEL rows_kernel(BUFFERS, int at) {
    ENTER(Operation, 2 * TEAM);
    do_row(c, op, get_group_id(0));
}

TEAM_KERNEL sort_kernel(BUFFERS, int at) {
    ENTER(Sort, 1);
    sort(c, op);
}

TEAM_KERNEL convolve_kernel(BUFFERS, int at) {
    ENTER(Convolve, 1);
    convolve(c, op, get_group_id(0));
}

TEAM_KERNEL delta_rule_kernel(BUFFERS, int at) {
    ENTER(DeltaRule, 1);
    delta_rule(c, op, get_group_id(0));
}
