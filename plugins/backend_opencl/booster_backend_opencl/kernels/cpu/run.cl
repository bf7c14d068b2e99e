// The one kernel of a CPU. Each work-item is a thread, which goes through the steps in order.
//
// A thread does its own share of a step's tasks, which lie together in memory, and then what is
// left of the others'. So any one of them can do all the work, and none needs another to start.

#define TARGET(Kind) ((global const Kind *)op)->target

INLINE int count_tasks(DOING(Operation)) {
    int spans = c->batch->spans;
    switch (op->header.op) {
    case MATMUL: return count_patches(AS_KIND(Matmul)) * count_bands(AS_KIND(Matmul), BAND);
    case ATTEND: return count_attention_tasks(AS_KIND(Attend));
    case SORT: return 1;
    case CONVOLVE: return spans * tasks_per_span(TARGET(Convolve), CONVOLVED_COLUMNS);
    case DELTARULE: return spans * tasks_per_span(TARGET(DeltaRule), RECURRENT_COLUMNS);
    default: return count_rows(c, op->header);
    }
}

APART void matmul(DOING(Matmul), int task) {
    Patch patch;
    find_patch(c, op, task, &patch);
#define MATMUL_AS(name) case name: matmul_##name(c, op, &patch); break;
    switch (op->matrix.type) { EACH_TYPE(MATMUL_AS) }
}

INLINE void embed(DOING(Embed), int row) {
#define EMBED_AS(name) case name: embed_##name(c, op, row); break;
    switch (op->matrix.type) { EACH_TYPE(EMBED_AS) }
}

INLINE void do_task(DOING(Operation), int task) {
    switch (op->header.op) {
    case MATMUL: matmul(AS_KIND(Matmul), task); break;
    case EMBED: embed(AS_KIND(Embed), task); break;
    case ATTEND: attend(AS_KIND(Attend), task); break;
    case SORT: sort(AS_KIND(Sort)); break;
    case CONVOLVE: convolve(AS_KIND(Convolve), task); break;
    case DELTARULE: delta_rule(AS_KIND(DeltaRule), task); break;
    default: do_row(c, op, task);
    }
}

#if X86
// A thread that waits this long ends, and sleeps until the next launch: the one that it waits for
// may need its core. Whichever ends a step's last task goes on.
#define PATIENCE_CYCLES 400000

INLINE bool wait_for(volatile global int *done, int tasks) {
    for (ulong began = __builtin_ia32_rdtsc(); __atomic_load_n(done, __ATOMIC_ACQUIRE) < tasks;) {
        if (__builtin_ia32_rdtsc() - began > PATIENCE_CYCLES) return false;
        __builtin_ia32_pause();
    }
    return true;
}
#define TAKE(counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)
#define REPORT(done, tasks) __atomic_fetch_add(done, tasks, __ATOMIC_RELEASE)
#else
// Standard OpenCL lets work-groups see each other's results only in a later launch.
INLINE bool wait_for(volatile global int *done, int tasks) { return false; }
#define TAKE(counter) atomic_inc(counter)
#define REPORT(done, tasks)
#endif

// The batch ends in rows of `stride` counters, one for each operation and all 0 at first: the tasks
// done, then for each thread those taken from its share.
kernel void run(BUFFERS, int at, int end, int stride) {
    int me = get_global_id(0), threads = get_global_size(0);
    const Context context = CONTEXT(threads);
    while (at < end) {
        global const Operation *op = operations + at;
        volatile global int *done = batch + context.batch->counters_at + at;
        int tasks = count_tasks(&context, op);
        for (int turn = 0; turn < threads; turn++) {
            int owner = (me + turn) % threads, finished = 0, task;
            int first = (long)tasks * owner / threads;
            int share = (long)tasks * (owner + 1) / threads - first;
            volatile global int *taken = done + (owner + 1) * stride;
            for (; *taken < share && (task = TAKE(taken)) < share; finished++)
                do_task(&context, op, first + task);
            if (finished) REPORT(done, finished);
        }
        at += op->header.length;
        if (at < end && !wait_for(done, tasks)) return;
    }
}
