// A counting sort of a batch's rows by expert, in one work-group. The order of one expert's rows
// may vary, and no result depends on it.

GPU_KERNEL sort_by_expert(BUFFERS, int op_index, int panel_rows) {
    KERNEL_PROLOGUE(2 * MAX_EXPERTS);
    const SortByExpert op = *(global const SortByExpert *)(operations + op_index);
    local int *counts = (local int *)shared, *next_places = counts + MAX_EXPERTS;
    int rows = count_rows(c, op.header) * op.top_k;
    global int *routing = (global int *)floats_of(c, op.target, 0);
    global int *sorted = routing + SORTED_ROWS_OFFSET;
    global Panel *panels = (global Panel *)(sorted + rows);

    PARALLEL_FOR(expert, op.experts) counts[expert] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    PARALLEL_FOR(row, rows) atomic_inc(counts + expert_of(c, op.choices, op.top_k, row));
    barrier(CLK_LOCAL_MEM_FENCE);
    PARALLEL_FOR(expert, op.experts) {
        int first = 0, panel = 0;
        for (int earlier = 0; earlier < expert; earlier++)
            first += counts[earlier], panel += (counts[earlier] + panel_rows - 1) / panel_rows;
        next_places[expert] = first;
        for (int end = first + counts[expert]; first < end; first += panel_rows)
            panels[panel++] = (Panel){expert, first, min(end - first, panel_rows)};
        if (expert == op.experts - 1) routing[0] = panel;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    PARALLEL_FOR(row, rows)
        sorted[atomic_inc(next_places + expert_of(c, op.choices, op.top_k, row))] = row;
}
