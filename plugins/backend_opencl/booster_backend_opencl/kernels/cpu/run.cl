// The one kernel of a CPU. Each work-item is a thread, which goes through the steps in order.
//
// A thread does its own share of a step's tasks, which lie together in memory, and then what is
// left of the others'. So any one of them can do all the work, and none needs another to start.

INLINE int count_tasks(STEP) {
    int rows = count_rows(c, s);
    if (s->op == PRODUCT) return count_patches(c, s) * ((rows + BAND - 1) / BAND);
    return s->op == ATTEND ? s->height * c->batch->runs * c->batch->splits : rows;
}

INLINE void do_task(STEP, int task) {
#define EMBED_AS(name) case name: embed_##name(c, s, task); break;
#define PRODUCT_AS(name) case name: product_##name(c, s, find_patch(c, s, task)); break;
    switch (s->op) {
    case EMBED: switch (s->type) { EACH_TYPE(EMBED_AS) } break;
    case ANGLES: angles(c, s, task); break;
    case FEED: feed(c, s, task); break;
    case ROPE: rope(c, s, task); break;
    case ATTEND: attend(c, s, task); break;
    case MERGE: merge(c, s, task); break;
    case GATE: gate(c, s, task); break;
    case PRODUCT: switch (s->type) { EACH_TYPE(PRODUCT_AS) } break;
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
#define REPORT(done, tasks) __atomic_fetch_add(done, tasks, __ATOMIC_RELEASE)
#else
// Standard OpenCL lets work-groups see each other's results only in a later launch.
INLINE bool wait_for(volatile global int *done, int tasks) { return false; }
#define REPORT(done, tasks)
#endif

// The batch ends in rows of `stride` counters, one for each step and all 0 at first: the tasks
// done, then for each thread those taken from its share.
kernel void run(BUFFERS, int step, int end, int stride) {
    int me = get_global_id(0), threads = get_global_size(0);
    const Context context = {matrices, vectors, cache, scratch, (global Batch *)batch, threads};
    for (; step < end; step++) {
        global const Step *s = steps + step;
        volatile global int *done = batch + context.batch->counters_at + step;
        int tasks = count_tasks(&context, s);
        for (int turn = 0; turn < threads; turn++) {
            int owner = (me + turn) % threads, finished = 0, task;
            int first = (long)tasks * owner / threads;
            int share = (long)tasks * (owner + 1) / threads - first;
            volatile global int *taken = done + (owner + 1) * stride;
            for (; *taken < share && (task = atomic_inc(taken)) < share; finished++)
                do_task(&context, s, first + task);
            if (finished) REPORT(done, finished);
        }
        if (step + 1 < end && !wait_for(done, tasks)) return;
    }
}
