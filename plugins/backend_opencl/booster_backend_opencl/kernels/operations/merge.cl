// Joins what a query gathered from each chunk of its keys.

// What one query has gathered from some of its keys, with their weights not yet summing to 1.
typedef struct {
    float top, total;  // the highest score, and the sum of the weights relative to it
    float unused[14];
} Partial;

// The weighted sum of values follows it.
INLINE global float16 *values_of(global Partial *partial) {
    return (global float16 *)(partial + 1);
}

INLINE global Partial *partial_of(const Context *c, Value partials, int head_size, int query,
                                  int split) {
    size_t number = (size_t)query * c->batch->splits + split;
    return (global Partial *)(c->scratch + partials.at + number * (head_size + 16));
}

// The weights that bring two partial results to the higher of their tops. Chunks are always joined
// with these and in order, whichever task computed them. So on a CPU a row's result does not depend
// on the rest of its batch.
INLINE float2 join_weights(float *top, float other_top) {
    float higher = LARGER(*top, other_top);
    float16 differences = *top - higher;
    differences.s1 = other_top - higher;
    *top = higher;
    return exp16(differences).s01;
}

#define JOINED(all, more, weights) ((all) * (weights).x + (more) * (weights).y)

APART void merge(DOING(Merge), int at) {
    const Merge own = *op;
    global const Row *row = batch_row(c, at);
    int heads = own.kv_heads * own.group, is_split = c->batch->splits > 1;
    int first = is_split ? first_visible(own.window, row->position) / CHUNK : 0;
    int last = is_split ? row->last / CHUNK : 0;
    SHARE_OUT(head, heads) {
        global Partial *all = partial_of(c, own.partials, own.head, at * heads + head, first);
        float top = all->top, total = all->total;
        for (int split = first + 1; split <= last; split++) {
            global Partial *more = partial_of(c, own.partials, own.head, at * heads + head, split);
            float2 weights = join_weights(&top, more->top);
            total = JOINED(total, more->total, weights);
            for (int i = 0; i < own.head / 16; i++)
                values_of(all)[i] = JOINED(values_of(all)[i], values_of(more)[i], weights);
        }
        float2 weights = (float2)(1.0f, 0.0f);
        if (own.sinks) weights = join_weights(&top, c->vectors[own.sinks + head]);
        float inverse = weights.x / JOINED(total, 1.0f, weights);
        global float *to = floats_of(c, own.target, at) + head * own.values;
        for (int i = 0; i < own.values; i++) to[i] = ((global float *)values_of(all))[i] * inverse;
    }
}

INLINE float query_scale(global const Attend *op, int position) {
    if (!op->period) return op->scale;
    return op->scale * (1.0f + op->growth * log(1.0f + position / op->period));
}
