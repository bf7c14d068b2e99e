// Lets CPUs and GPUs share the code of an operation. One work-group runs one task. On a CPU a
// work-group is a single work-item, so barriers and reductions vanish.
//
// PARALLEL_FOR goes over a row's columns. A GPU divides them among a work-group's work-items, and a
// CPU may divide them among tasks, as `_plan/cpu_steps.py` allows.

#if WORK_GROUP_SIZE == 1

#define LOCAL_ID 0
INLINE void sync_work_group(void) {}
INLINE float2 sum_over_work_group(const Context *c, float2 value) { return value; }

#define SLICE_START(count) ((count) / c->slices * c->first_slice)
#define SLICE_END(count) ((count) / c->slices * c->end_slice)
#define PARALLEL_FOR(i, count) \
    for (int i = SLICE_START(count), end = SLICE_END(count); i < end; i++)

#else

#define LOCAL_ID ((int)get_local_id(0))
#define GPU_KERNEL kernel __attribute__((reqd_work_group_size(WORK_GROUP_SIZE, 1, 1))) void

// The first lines of a GPU kernel. They declare the context `c`, and `shared`, which is
// `shared_floats` floats of local memory.
#define KERNEL_PROLOGUE(shared_floats)                   \
    local float4 aligned[((shared_floats) + 3) / 4];     \
    local float *const shared = (local float *)aligned;  \
    const Context context = CONTEXT(shared);             \
    const Context *c = &context

// Local memory is aligned to four floats, and no more.
INLINE float16 local16(local const float *x) {
    local const float4 *fours = (local const float4 *)x;
    return (float16)(fours[0], fours[1], fours[2], fours[3]);
}

INLINE void sync_work_group(void) { barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); }

// The work-group must pass a barrier before the next call, which overwrites the local memory.
INLINE float2 sum_over_work_group(const Context *c, float2 value) {
    local float2 *each = (local float2 *)c->shared, *parts = each + WORK_GROUP_SIZE;
    each[LOCAL_ID] = value;
    sync_work_group();
    if (LOCAL_ID < 16) {
        UNROLLED_FOR (int i = 16; i < WORK_GROUP_SIZE; i += 16) value += each[LOCAL_ID + i];
        parts[LOCAL_ID] = value;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    float2 sum = 0.0f;
    UNROLLED_FOR (int i = 0; i < 16; i++) sum += parts[i];
    return sum;
}

#define PARALLEL_FOR WORK_GROUP_FOR

#endif

// A loop whose iterations are divided among the work-items of a work-group.
#define WORK_GROUP_FOR(i, count) for (int i = LOCAL_ID; i < (int)(count); i += WORK_GROUP_SIZE)
