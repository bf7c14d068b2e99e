// Routes a token to its experts, in two parts with a barrier between. Each expert finds its own
// rank among the scores, so that no work-item goes through all of them more than once.

// Orders floats as integers. Unlike floats these have a total order, so even among NaNs each rank
// has exactly one expert.
INLINE int ordered_bits(float x) { return as_int(x) < 0 ? as_int(x) ^ INT_MAX : as_int(x); }

INLINE void choose_experts(OP_PARAMS(Route), int row) {
    const Route args = *op;
    global const float *scores = floats_of(c, args.scores, row), *bias = c->vectors + args.bias;
    global int *chosen = (global int *)floats_of(c, args.target, row) + args.top_k;
#define KEY(expert) ordered_bits(args.bias ? scores[expert] + bias[expert] : scores[expert])
    PARALLEL_FOR(expert, args.experts) {
        int own = KEY(expert), rank = 0;
        _Pragma("unroll 16") for (int other = 0; other < args.experts; other++) {
            int key = KEY(other);
            rank += key > own || (key == own && other < expert);
        }
        if (rank < args.top_k) chosen[rank] = expert;
    }
#undef KEY
}

INLINE void route(OP_PARAMS(Route), int row) {
    const Route args = *op;
    global const float *scores = floats_of(c, args.scores, row);
    global float *weights = floats_of(c, args.target, row);
    global const int *chosen = (global const int *)weights + args.top_k;
#define WEIGHT(n) (args.softmax ? exp(scores[chosen[n]] - scores[chosen[0]]) : scores[chosen[n]])
    PARALLEL_FOR(own, args.top_k) {
        float total = 0.0f;
        for (int n = 0; n < args.top_k; n++) total += WEIGHT(n);
        weights[own] = WEIGHT(own) / (total < MIN_ROUTED_WEIGHT ? MIN_ROUTED_WEIGHT : total);
    }
#undef WEIGHT
}
