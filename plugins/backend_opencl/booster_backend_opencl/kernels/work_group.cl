// Lets CPUs and GPUs share the code of an operation. One work-group runs one task. On a CPU a
// work-group is a single work-item, so barriers and reductions vanish.

#if WORK_GROUP_SIZE == 1

#define LOCAL_ID 0
#define POST_INCREMENT(counter) ((*(counter))++)
INLINE void sync_work_group(void) {}
INLINE float2 sum_over_work_group(const Context *c, float2 value) { return value; }

#else

#define LOCAL_ID ((int)get_local_id(0))
#define POST_INCREMENT(counter) atomic_inc(counter)
#define GPU_KERNEL kernel __attribute__((reqd_work_group_size(WORK_GROUP_SIZE, 1, 1))) void

// The first lines of a GPU kernel. They declare the operation `op`, the context `c`, and `shared`,
// which is `shared_floats` floats of local memory.
#define KERNEL_PROLOGUE(Kind, shared_floats) \
    local float shared[shared_floats];       \
    const Context context = CONTEXT(shared); \
    const Context *c = &context;             \
    global const Kind *op = (global const Kind *)(operations + op_index)

INLINE void sync_work_group(void) { barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); }

// The work-group must pass a barrier before the next call, which overwrites the local memory.
INLINE float2 sum_over_work_group(const Context *c, float2 value) {
    c->shared[LOCAL_ID] = value.x;
    c->shared[WORK_GROUP_SIZE + LOCAL_ID] = value.y;
    barrier(CLK_LOCAL_MEM_FENCE);
    float16 x = 0.0f, y = 0.0f;
    for (int i = 0; i < WORK_GROUP_SIZE / 16; i++)
        x += vload16(i, c->shared), y += vload16(i, c->shared + WORK_GROUP_SIZE);
    return (float2)(sum16(x), sum16(y));
}

#endif

// A loop whose iterations are divided among the work-items of a work-group.
#define PARALLEL_FOR(i, count) for (int i = LOCAL_ID; i < (int)(count); i += WORK_GROUP_SIZE)
