// Mixture of experts: routes tokens to experts, and sums the experts' outputs. Between those two
// operations, the activations have a token's choice n in row token * top_k + n.

CPU_NOINLINE void route(OP_PARAMS(Route), int row) {
    if (LOCAL_ID) return;
    global const float *scores = floats_of(c, op->scores, row), *bias = c->vectors + op->bias;
    global float *weights = floats_of(c, op->target, row);
    global int *chosen = (global int *)weights + op->top_k;
    const int experts = op->experts, top_k = op->top_k, has_bias = op->bias;
    // Top-k by insertion sort. Until the sort ends, `weights` holds the biased scores.
    for (int expert = 0; expert < experts; expert++) {
        float biased = has_bias ? scores[expert] + bias[expert] : scores[expert];
        int place = min(expert, top_k);
        for (; place > 0 && biased > weights[place - 1]; place--) {
            if (place == top_k) continue;
            weights[place] = weights[place - 1], chosen[place] = chosen[place - 1];
        }
        if (place < top_k) weights[place] = biased, chosen[place] = expert;
    }
    float max_score = scores[chosen[0]], total = 0.0f;
    for (int n = 0; n < top_k; n++) {
        float score = scores[chosen[n]];
        total += weights[n] = op->softmax ? exp16(score - max_score).s0 : score;
    }
    if (total < 0x1p-14f) total = 0x1p-14f;  // llama.cpp has the same lower bound
    for (int n = 0; n < top_k; n++) weights[n] /= total;
}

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
// panels, and a counter for each expert.
#define SORTED_ROWS_OFFSET 16

INLINE int panel_rows(int tokens) {
    return WORK_GROUP_SIZE == 1 ? CPU_PANEL_ROWS
                                : tokens >= MANY_ROWS ? MANY_ROWS : tokens > 1 ? FEW_ROWS : 1;
}

// A counting sort. The order of one expert's rows may vary, and no result depends on it.
CPU_NOINLINE void sort_by_expert(OP_PARAMS(SortByExpert)) {
    const SortByExpert args = *op;
    int tokens = count_rows(c, args.header), rows = tokens * args.top_k,
        max_rows = panel_rows(tokens);
    global int *routing = (global int *)floats_of(c, args.target, 0);
    global int *sorted = routing + SORTED_ROWS_OFFSET, *counters = sorted + 4 * rows;
    global Panel *panels = (global Panel *)(sorted + rows);
#define EXPERT_OF(row) \
    ((global int *)floats_of(c, args.choices, (row) / args.top_k))[args.top_k + (row) % args.top_k]
    PARALLEL_FOR(expert, args.experts) counters[expert] = 0;
    sync_work_group();
    PARALLEL_FOR(row, rows) POST_INCREMENT(counters + EXPERT_OF(row));
    sync_work_group();
    if (LOCAL_ID == 0) {
        int first = 0, panel = 0;
        for (int expert = 0; expert < args.experts; expert++) {
            int end = first + counters[expert];
            counters[expert] = first;
            for (; first < end; first += panels[panel++].count)
                panels[panel] = (Panel){expert, first, min(end - first, max_rows)};
        }
        routing[0] = panel;
    }
    sync_work_group();
    PARALLEL_FOR(row, rows) sorted[POST_INCREMENT(counters + EXPERT_OF(row))] = row;
#undef EXPERT_OF
}

INLINE global const int *routing_of(OP_PARAMS(Matmul)) {
    return (global const int *)floats_of(c, op->routing, 0);
}

INLINE int count_panels(OP_PARAMS(Matmul), int max_rows) {
    return op->routing.offset ? routing_of(c, op)[0]
                              : (count_rows(c, op->header) + max_rows - 1) / max_rows;
}

INLINE Panel find_panel(OP_PARAMS(Matmul), int panel, int max_rows) {
    int rows = count_rows(c, op->header);
    if (!op->routing.offset)
        return (Panel){0, panel * max_rows, min(rows - panel * max_rows, max_rows)};
    return ((global const Panel *)(routing_of(c, op) + SORTED_ROWS_OFFSET + rows))[panel];
}

// Returns a row of the target. Divide it by `fan_out` to get the row of the source.
INLINE int row_in_panel(OP_PARAMS(Matmul), Panel panel, int n) {
    return op->routing.offset ? routing_of(c, op)[SORTED_ROWS_OFFSET + panel.first + n]
                              : panel.first + n;
}
