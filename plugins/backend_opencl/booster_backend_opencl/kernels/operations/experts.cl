// Mixture of experts: tokens are routed to experts, whose outputs are summed. Between those two
// operations, the activations have a token's choice n in row token * top_k + n.

#define MIN_ROUTED_WEIGHT 0x1p-14f  // llama.cpp has the same lower bound on the weights' sum

CPU_NOINLINE void combine(OP_PARAMS(Combine), int row) {
    const Combine args = *op;
    global const float *weights = floats_of(c, args.choices, row);
    global float16 *to = row_of(c, args.target, row);
    PARALLEL_FOR(i, args.target.width / 16) {
        float16 sum = 0.0f;
        for (int n = 0; n < args.top_k; n++)
            sum += row_of(c, args.source, row * args.top_k + n)[i] * weights[n];
        to[i] = sum;
    }
}

// A panel is the input rows that a matmul multiplies by weights that it has decoded once. With
// experts, all its rows go to one expert, and `first` indexes the sorted rows.
typedef struct {
    int expert, first, count;
} Panel;

// `sort_by_expert` writes the number of panels, and from this offset on the sorted rows, the
// panels, and on a CPU a counter for each expert.
#define SORTED_ROWS_OFFSET 16

INLINE int expert_of(const Context *c, Value choices, int top_k, int row) {
    return ((global const int *)floats_of(c, choices, row / top_k))[top_k + row % top_k];
}
