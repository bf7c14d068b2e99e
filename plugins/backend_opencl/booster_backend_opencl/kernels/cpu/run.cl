// Divides a step into tasks, and runs a task. `cpu/threads.c` calls these two functions.

#define TARGET(Kind) ((global const Kind *)op)->target

// A step of row-wise operations cuts each row into slices if there are fewer rows than threads.
INLINE int tasks_per_row(OP_PARAMS(Operation)) {
    int rows = count_rows(c, op->header);
    return rows ? min((int)op->header.slices, (c->threads + rows - 1) / rows) : 0;
}

EXPORTED int count_tasks(const Context *c, int op_index) {
    global const Operation *op = c->operations + op_index;
    int spans = c->batch->spans;
    switch (op->header.op) {
    case MATMUL: return tasks_per_panel((global const Matmul *)op) * count_panels(OP_ARGS(Matmul));
    case ATTENTION: return count_attention_tasks(OP_ARGS(Attention));
    case SORT_BY_EXPERT: return 1;
    case CONVOLVE: return spans * tasks_per_span(TARGET(Convolve), CONVOLVED_COLUMNS);
    case DELTA_RULE: return spans * tasks_per_span(TARGET(DeltaRule), RECURRENT_COLUMNS);
    default: return count_rows(c, op->header) * tasks_per_row(c, op);
    }
}

INLINE void run_row_task(OP_PARAMS(Operation), int task) {
    int tasks = tasks_per_row(c, op), slices = op->header.slices;
    Context sliced = *c;
    sliced.slices = slices;
    sliced.first_slice = slices * (task % tasks) / tasks;
    sliced.end_slice = slices * (task % tasks + 1) / tasks;
    if (op->header.op == EMBED) embed(&sliced, (global const Embed *)op, task / tasks);
    else run_row_step(&sliced, op, op->header.length, task / tasks);
}

EXPORTED void run_task(const Context *c, int op_index, int task) {
    global const Operation *op = c->operations + op_index;
    switch (op->header.op) {
    case MATMUL: matmul(OP_ARGS(Matmul), task); break;
    case ATTENTION: attention(OP_ARGS(Attention), task); break;
    case SORT_BY_EXPERT: sort_by_expert(OP_ARGS(SortByExpert)); break;
    case CONVOLVE: convolve(OP_ARGS(Convolve), task); break;
    case DELTA_RULE: delta_rule(OP_ARGS(DeltaRule), task); break;
    default: run_row_task(c, op, task);
    }
}
