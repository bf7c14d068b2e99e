// Merges the partial results that attention computed for a query, one for each chunk of keys.

// The state of the online softmax for one query over some of its keys.
typedef struct {
    float max_score, exp_sum;  // exp_sum is the sum of exp(score - max_score)
    float unused[14];
} Partial;

// The weighted sum of values follows the Partial in memory.
INLINE global float16 *values_of(global Partial *partial) {
    return (global float16 *)(partial + 1);
}

INLINE global Partial *partial_of(const Context *c, Value partials, int head_size, int query,
                                  int split) {
    size_t number = (size_t)query * c->batch->splits + split;
    return (global Partial *)(c->scratch + partials.offset + number * (head_size + 16));
}

// The factors that rescale two partial results to the larger of their maxima. Chunks are always
// merged with these factors and in order, whichever task computed them. So on a CPU a row's result
// does not depend on the rest of its batch.
INLINE float2 rescale_factors(float *max_score, float other_max) {
    float higher = FAST_MAX(*max_score, other_max);
    float16 differences = *max_score - higher;
    differences.s1 = other_max - higher;
    *max_score = higher;
    return exp16(differences).s01;
}

#define RESCALED_SUM(merged, next, factors) ((merged) * (factors).x + (next) * (factors).y)

CPU_NOINLINE void attention_merge(OP_PARAMS(AttentionMerge), int row_index) {
    const AttentionMerge args = *op;
    global const Row *row = batch_row(c, row_index);
    int heads = args.kv_heads * args.queries_per_kv, is_split = c->batch->splits > 1;
    int first = is_split ? first_visible(args.window, row->position) / CHUNK_KEYS : 0;
    int last = is_split ? row->last / CHUNK_KEYS : 0;
    PARALLEL_FOR(head, heads) {
        global Partial *merged =
            partial_of(c, args.partials, args.head_size, row_index * heads + head, first);
        float max_score = merged->max_score, exp_sum = merged->exp_sum;
        for (int split = first + 1; split <= last; split++) {
            global Partial *next =
                partial_of(c, args.partials, args.head_size, row_index * heads + head, split);
            float2 factors = rescale_factors(&max_score, next->max_score);
            exp_sum = RESCALED_SUM(exp_sum, next->exp_sum, factors);
            for (int i = 0; i < args.head_size / 16; i++)
                values_of(merged)[i] =
                    RESCALED_SUM(values_of(merged)[i], values_of(next)[i], factors);
        }
        float2 factors = (float2)(1.0f, 0.0f);
        if (args.sinks) factors = rescale_factors(&max_score, c->vectors[args.sinks + head]);
        float inverse = factors.x / RESCALED_SUM(exp_sum, 1.0f, factors);
        global float *to = floats_of(c, args.target, row_index) + head * args.unpadded_size;
        for (int i = 0; i < args.unpadded_size; i++)
            to[i] = ((global float *)values_of(merged))[i] * inverse;
    }
}

INLINE float query_scale(global const Attention *op, int position) {
    return score_scale(op->scale, op->temperature_scale, op->temperature_period, position);
}
