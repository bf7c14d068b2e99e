// Finds the best logits of a row, so that only those need to go to the host. A work-group takes a
// row. Each work-item finds the best of its own share of the tokens. One of those is the
// threshold, at a rank that lets several hundred tokens reach it.

#define THRESHOLD_RANK (WORK_GROUP_SIZE >= 1024 ? 16 : WORK_GROUP_SIZE >= 512 ? 22 : 27)  // of 32

typedef struct {
    int count;  // more than SHORTLIST_TOKENS if the tokens did not fit
    float total_weight;
    int tokens[SHORTLIST_TOKENS];
    float logits[SHORTLIST_TOKENS];
} Shortlist;

typedef struct {
    float each[WORK_GROUP_SIZE];  // each work-item's best logit, and then its sum of weights
    float best, threshold;
    int count;
} Shared;

// Four logits. The columns past the vocabulary's end are padding.
INLINE float4 four_logits(global const float *logits, int quartet, int vocabulary) {
    int4 tokens = 4 * quartet + (int4)(0, 1, 2, 3);
    return tokens < vocabulary ? ((global const float4 *)logits)[quartet] : (float4)-INFINITY;
}

// The batch has each output row's temperature. A NaN among the logits makes the total weight NaN.
GPU_KERNEL shortlist(BUFFERS, const Value source, int vocabulary, global Shortlist *results) {
    KERNEL_PROLOGUE(sizeof(Shared) / 4);
    local Shared *s = (local Shared *)shared;
    const int row = get_group_id(0), quartets = (vocabulary + 3) / 4;
    global const float *logits = floats_of(c, source, row);
    global Shortlist *result = results + row;
    global const int *temperatures = batch_ints(c, c->batch->temperatures_offset);
    float inverse = 1.0f / as_float(temperatures[c->batch->first_logit_row + row]);

    float4 highest = -INFINITY;
    _Pragma("unroll 8") PARALLEL_FOR(quartet, quartets)
        highest = fmax(highest, four_logits(logits, quartet, vocabulary));
    float own = fmax(fmax(highest.s0, highest.s1), fmax(highest.s2, highest.s3));
    s->each[LOCAL_ID] = own;
    if (LOCAL_ID == 0) s->count = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    // A sample of the work-items is as good as all, and far quicker to rank.
    if (LOCAL_ID < 32) {
        int rank = 0;
        UNROLLED_FOR (int other = 0; other < 32; other++)
            rank += s->each[other] > own || (s->each[other] == own && other < LOCAL_ID);
        if (rank == THRESHOLD_RANK) s->threshold = own;
    }
    if (LOCAL_ID == WORK_GROUP_SIZE - 1) {
        float16 best = -INFINITY;
        for (int i = 0; i < WORK_GROUP_SIZE; i += 16) best = fmax(best, local16(s->each + i));
        s->best = max16(best);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    const float best = s->best, threshold = s->threshold;
    float4 weights = 0.0f;
    _Pragma("unroll 8") PARALLEL_FOR(quartet, quartets) {
        float4 four = four_logits(logits, quartet, vocabulary);
        weights += exp((four - best) * inverse);
#define KEEP(n)                                                                               \
    if (four.s##n >= threshold && 4 * quartet + n < vocabulary) {                                \
        int place = atomic_inc(&s->count);                                                    \
        if (place < SHORTLIST_TOKENS)                                                         \
            result->tokens[place] = 4 * quartet + n, result->logits[place] = four.s##n;          \
    }
        KEEP(0) KEEP(1) KEEP(2) KEEP(3)
    }
    s->each[LOCAL_ID] = dot(weights, 1.0f);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (LOCAL_ID == 0) {
        float16 total = 0.0f;
        for (int i = 0; i < WORK_GROUP_SIZE; i += 16) total += local16(s->each + i);
        result->count = s->count, result->total_weight = sum16(total);
    }
}
