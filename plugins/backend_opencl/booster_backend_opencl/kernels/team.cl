// A team does one task: a work-group on a GPU, and a single work-item elsewhere.

#if TEAM == 1

#define MEMBER 0
INLINE void team_wait(void) {}
INLINE float team_sum(const Context *c, float value) { return value; }

#else

#define MEMBER ((int)get_local_id(0))
#define TEAM_KERNEL kernel __attribute__((reqd_work_group_size(TEAM, 1, 1))) void

// Opens a kernel, which gets the step `s` and the context `c`, with that much local memory.
#define ENTER(shared_floats)                                                                 \
    local float shared[shared_floats];                                                       \
    const Context context = {matrices, vectors, cache, scratch, (global Batch *)batch, shared}; \
    const Context *c = &context;                                                             \
    global const Step *s = steps + step

INLINE void team_wait(void) { barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); }

INLINE float team_sum(const Context *c, float value) {
    c->shared[MEMBER] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    float16 sum = 0.0f;
    for (int i = 0; i < TEAM / 16; i++) sum += vload16(i, c->shared);
    barrier(CLK_LOCAL_MEM_FENCE);
    return sum16(sum);
}

#endif

#define SHARE_OUT(i, count) for (int i = MEMBER; i < (int)(count); i += TEAM)
