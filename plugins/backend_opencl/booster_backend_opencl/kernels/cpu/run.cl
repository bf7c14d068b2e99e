// The only kernel on a CPU. Each work-item is a thread, which goes through the steps in order.
//
// A thread first runs its own share of a step's tasks, which lie together in memory, and then
// steals what is left of the other shares. So any one thread can do all the work, and no thread
// depends on the driver starting another.

#define TARGET(Kind) ((global const Kind *)op)->target

INLINE int count_tasks(OP_PARAMS(Operation)) {
    int spans = c->batch->spans;
    switch (op->header.op) {
    case MATMUL:
        return tasks_per_panel(OP_ARGS(Matmul)) * count_panels(OP_ARGS(Matmul));
    case ATTENTION: return count_attention_tasks(OP_ARGS(Attention));
    case SORT_BY_EXPERT: return 1;
    case CONVOLVE: return spans * tasks_per_span(TARGET(Convolve), CONVOLVED_COLUMNS);
    case DELTA_RULE: return spans * tasks_per_span(TARGET(DeltaRule), RECURRENT_COLUMNS);
    default: return count_rows(c, op->header);
    }
}

CPU_NOINLINE void matmul(OP_PARAMS(Matmul), int task_index) {
    MatmulTask task;
    find_matmul_task(c, op, task_index, &task);
#define MATMUL_AS(name) case name: matmul_##name(c, op, &task); break;
    switch (op->matrix.type) { EACH_TYPE(MATMUL_AS) }
}

INLINE void embed(OP_PARAMS(Embed), int row) {
#define EMBED_AS(name) case name: embed_##name(c, op, row); break;
    switch (op->matrix.type) { EACH_TYPE(EMBED_AS) }
}

INLINE void run_task(OP_PARAMS(Operation), int task_index) {
    switch (op->header.op) {
    case MATMUL: matmul(OP_ARGS(Matmul), task_index); break;
    case EMBED: embed(OP_ARGS(Embed), task_index); break;
    case ATTENTION: attention(OP_ARGS(Attention), task_index); break;
    case SORT_BY_EXPERT: sort_by_expert(OP_ARGS(SortByExpert)); break;
    case CONVOLVE: convolve(OP_ARGS(Convolve), task_index); break;
    case DELTA_RULE: delta_rule(OP_ARGS(DeltaRule), task_index); break;
    default: run_row_step(c, op, op->header.length, task_index);
    }
}

#if X86
// A thread that has spun for this long returns, and sleeps until the next launch, because the
// thread that it waits for may need its core. The thread that ends a step's last task always
// continues.
#define MAX_SPIN_CYCLES 400000

INLINE bool spin_until_done(volatile global int *done, int tasks) {
    for (ulong began = __builtin_ia32_rdtsc(); __atomic_load_n(done, __ATOMIC_ACQUIRE) < tasks;) {
        if (__builtin_ia32_rdtsc() - began > MAX_SPIN_CYCLES) return false;
        __builtin_ia32_pause();
    }
    return true;
}
#define CLAIM_TASK(counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)
#define REPORT_DONE(done, tasks) __atomic_fetch_add(done, tasks, __ATOMIC_RELEASE)
#else
// Standard OpenCL lets work-groups see each other's results only in a later launch.
INLINE bool spin_until_done(volatile global int *done, int tasks) { return false; }
#define CLAIM_TASK(counter) atomic_inc(counter)
#define REPORT_DONE(done, tasks)
#endif

// Runs the operations from `op_index` up to `end`. The batch ends with rows of `stride` counters,
// one for each operation, which start at 0. The first row counts finished tasks. Then each thread
// has a row that counts the tasks taken from its share.
kernel void run(BUFFERS, int op_index, int end, int stride) {
    int thread = get_global_id(0), threads = get_global_size(0);
    const Context context = CONTEXT(threads);
    while (op_index < end) {
        global const Operation *op = operations + op_index;
        volatile global int *done = batch + context.batch->counters_offset + op_index;
        int tasks = count_tasks(&context, op);
        for (int turn = 0; turn < threads; turn++) {
            int owner = (thread + turn) % threads, finished = 0, task_index;
            int first = (long)tasks * owner / threads;
            int share = (long)tasks * (owner + 1) / threads - first;
            volatile global int *taken = done + (owner + 1) * stride;
            for (; *taken < share && (task_index = CLAIM_TASK(taken)) < share; finished++)
                run_task(&context, op, first + task_index);
            if (finished) REPORT_DONE(done, finished);
        }
        op_index += op->header.length;
        if (op_index < end && !spin_until_done(done, tasks)) return;
    }
}
