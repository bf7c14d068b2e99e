// A team does one task: a work-group on a GPU, and a single work-item elsewhere.

#if TEAM == 1

#define MEMBER 0
#define COUNT_UP(counter) ((*(counter))++)
INLINE void team_wait(void) {}
INLINE float2 team_sum(const Context *c, float2 value) { return value; }

#else

#define MEMBER ((int)get_local_id(0))
#define COUNT_UP(counter) atomic_inc(counter)
#define TEAM_KERNEL kernel __attribute__((reqd_work_group_size(TEAM, 1, 1))) void

// Opens a kernel, which gets its operation `op` and the context `c`, with that much local memory.
#define ENTER(Kind, shared_floats)               \
    local float shared[shared_floats];           \
    const Context context = CONTEXT(shared);     \
    const Context *c = &context;                 \
    global const Kind *op = (global const Kind *)(operations + at)

INLINE void team_wait(void) { barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); }

// The team must wait before it sums again.
INLINE float2 team_sum(const Context *c, float2 value) {
    c->shared[MEMBER] = value.x;
    c->shared[TEAM + MEMBER] = value.y;
    barrier(CLK_LOCAL_MEM_FENCE);
    float16 x = 0.0f, y = 0.0f;
    for (int i = 0; i < TEAM / 16; i++)
        x += vload16(i, c->shared), y += vload16(i, c->shared + TEAM);
    return (float2)(sum16(x), sum16(y));
}

#endif

#define SHARE_OUT(i, count) for (int i = MEMBER; i < (int)(count); i += TEAM)
