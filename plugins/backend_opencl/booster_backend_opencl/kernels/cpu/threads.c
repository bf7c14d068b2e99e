// The thread pool. It runs a job, which is a list of steps, each with independent tasks.
//
// A step's tasks are divided into a share for each thread. A thread first runs its own share, which
// lies together in memory, and then steals from the shares that still have tasks. Whichever thread
// ends the last task publishes the next step. So a step waits only for threads that have taken
// tasks of it, and never for the whole share of one that is asleep or on a slow core.
//
// Python starts the threads and lends its locks to sleep on, so nothing here depends on the system.

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define EXPORTED __attribute__((dllexport))
#else
#define EXPORTED __attribute__((visibility("default")))
#endif
#define OWN_CACHE_LINE _Alignas(128)

// A waiting thread spins this often, for 15 to 45 ns each, and then sleeps, because the thread that
// it waits for may need its core. After a job it waits for Python to sample a token and come back,
// unless other models want the cores.
#define SPINS_IN_A_JOB 4000
#define SPINS_BETWEEN_JOBS 30000
// A thread with no share of a step leaves its owners this long to begin, before it steals.
#define SPINS_WITHOUT_A_SHARE 200

// A ticket is a step's serial number, and in its low bits a number of tasks. The serial number
// keeps a thread that has fallen behind from taking a task of a later step. No tasks means no job.
typedef uint64_t Ticket;
#define TASK_BITS 24
#define TASKS(ticket) ((int)((ticket) & ((1 << TASK_BITS) - 1)))
#define SERIAL(ticket) ((ticket) >> TASK_BITS)

typedef struct {
    const void *context;
    int (*count_tasks)(const void *context, int step);
    void (*run_task)(const void *context, int step, int task);
    const int *steps;
} Job;

typedef struct {
    OWN_CACHE_LINE _Atomic Ticket taken;  // how many tasks of this thread's share have been claimed
    OWN_CACHE_LINE atomic_bool is_asleep;
    void *lock;
} Thread;

typedef struct {
    OWN_CACHE_LINE _Atomic Ticket current;
    int step;  // the index of the current step in the job
    OWN_CACHE_LINE atomic_int finished_tasks;
    _Atomic uint64_t emptied_shares[MAX_THREADS / 64];  // a bit for each
    OWN_CACHE_LINE atomic_int sleepers;
    Job job;
    int end_step, thread_count;
    bool shares_cores;
    int (*acquire_lock)(void *lock, int waits);
    void (*release_lock)(void *lock);
    Thread threads[MAX_THREADS];
} Pool;

static inline void spin_once(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");  // most cores treat `yield` as no instruction at all
#endif
}

// Subnormal floats are slow, so the kernels flush them to zero. Returns the mode from before.
#ifdef __x86_64__
static inline void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
static inline uint64_t flush_subnormals(void) {
    uint64_t mode = __builtin_ia32_stmxcsr();
    set_float_mode(mode | 0x8040);
    return mode;
}
#else
static inline void set_float_mode(uint64_t mode) { __builtin_arm_wsr64("fpcr", mode); }
static inline uint64_t flush_subnormals(void) {
    uint64_t mode = __builtin_arm_rsr64("fpcr");
    set_float_mode(mode | 1 << 24);
    return mode;
}
#endif

// Wakes the first `count` threads, if they sleep.
static void wake(Pool *pool, int count) {
    if (!pool->sleepers) return;
    for (int i = 0; i < count && i < pool->thread_count; i++) {
        Thread *thread = pool->threads + i;
        if (thread->is_asleep && atomic_exchange(&thread->is_asleep, false))
            pool->release_lock(thread->lock);
    }
}

// Publishes the first step from `step` on that has tasks, or else the end of the job.
static void publish(Pool *pool, int step) {
    const Job *job = &pool->job;
    int tasks = 0;
    while (step < pool->end_step && !(tasks = job->count_tasks(job->context, job->steps[step])))
        step++;
    atomic_store_explicit(&pool->finished_tasks, 0, memory_order_relaxed);
    for (int i = 0; i * 64 < pool->thread_count; i++)
        atomic_store_explicit(pool->emptied_shares + i, 0, memory_order_relaxed);
    pool->step = step;
    pool->current = (SERIAL(pool->current) + 1) << TASK_BITS | tasks;
    wake(pool, tasks ? tasks : 1);  // the first thread is the one that waits for the job's end
}

// Runs tasks of one share until it has no more, and returns their number.
static int run_share(Pool *pool, Ticket ticket, int share, int shares) {
    int first = (int64_t)TASKS(ticket) * share / shares;
    int count = (int64_t)TASKS(ticket) * (share + 1) / shares - first;
    Ticket none_taken = ticket - TASKS(ticket);
    _Atomic Ticket *counter = &pool->threads[share].taken;
    for (int finished = 0;; finished++) {
        Ticket seen = atomic_load_explicit(counter, memory_order_relaxed), taken;
        do {
            taken = seen < none_taken ? none_taken : seen;
            if (taken >= none_taken + count) return finished;
        } while (!atomic_compare_exchange_weak(counter, &seen, taken + 1));
        // The step cannot end before this task is reported, so the pool's fields hold still.
        if (TASKS(taken) == count - 1) pool->emptied_shares[share / 64] |= 1ull << share % 64;
        pool->job.run_task(pool->job.context, pool->job.steps[pool->step], first + TASKS(taken));
    }
}

static bool changes_while_spinning(Pool *pool, Ticket ticket, int spins) {
    for (; spins > 0 && pool->current == ticket; spins--) spin_once();
    return pool->current != ticket;
}

static void work_on_step(Pool *pool, Ticket ticket, int own) {
    int shares = TASKS(ticket) < pool->thread_count ? TASKS(ticket) : pool->thread_count;
    if (own >= shares && changes_while_spinning(pool, ticket, SPINS_WITHOUT_A_SHARE)) return;
    // The nearest shares come first, as their memory is likeliest to be on this thread's node.
    for (int turn = 0; turn < shares; turn++) {
        int share = (own + shares + (turn % 2 ? (turn + 1) / 2 : -turn / 2)) % shares;
        if (turn && pool->emptied_shares[share / 64] >> share % 64 & 1) continue;
        if (pool->current != ticket) return;
        int finished = run_share(pool, ticket, share, shares);
        if (finished && (pool->finished_tasks += finished) == TASKS(ticket))
            return publish(pool, pool->step + 1);
    }
}

static void wait_for_next_step(Pool *pool, Ticket ticket, int own) {
    int spins = TASKS(ticket) ? SPINS_IN_A_JOB : pool->shares_cores ? 0 : SPINS_BETWEEN_JOBS;
    if (changes_while_spinning(pool, ticket, spins)) return;
    Thread *thread = pool->threads + own;
    thread->is_asleep = true;
    pool->sleepers++;
    // Whichever thread clears the flag decides. If another one does, it releases the lock.
    if (pool->current == ticket || !atomic_exchange(&thread->is_asleep, false))
        pool->acquire_lock(thread->lock, true);
    pool->sleepers--;
}

EXPORTED size_t pool_bytes(void) { return sizeof(Pool); }

// The pool must be zeros. Each thread gets a lock, which must be held.
EXPORTED void set_up(Pool *pool, int threads, int shares_cores, void **locks, void *acquire_lock,
                     void *release_lock) {
    pool->thread_count = threads, pool->shares_cores = shares_cores;
    pool->acquire_lock = acquire_lock, pool->release_lock = release_lock;
    for (int i = 0; i < threads; i++) pool->threads[i].lock = locks[i];
}

// The life of each thread but the first.
EXPORTED void work(Pool *pool, int own) {
    flush_subnormals();
    for (;;) {
        Ticket ticket = pool->current;
        if (TASKS(ticket)) work_on_step(pool, ticket, own);
        wait_for_next_step(pool, ticket, own);
    }
}

// Runs a job's steps from `first` up to `end`. The caller is the pool's first thread meanwhile.
EXPORTED void run(Pool *pool, const Job *job, int first, int end) {
    uint64_t float_mode = flush_subnormals();
    pool->job = *job, pool->end_step = end;
    publish(pool, first);
    for (Ticket ticket = pool->current; TASKS(ticket); ticket = pool->current) {
        work_on_step(pool, ticket, 0);
        wait_for_next_step(pool, ticket, 0);
    }
    set_float_mode(float_mode);
}
