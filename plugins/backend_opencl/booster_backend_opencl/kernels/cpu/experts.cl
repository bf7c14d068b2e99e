// Routes tokens to their experts, and finds the panels of a matmul with or without experts.

CPU_NOINLINE void route(OP_PARAMS(Route), int row) {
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
    if (total < MIN_ROUTED_WEIGHT) total = MIN_ROUTED_WEIGHT;
    for (int n = 0; n < top_k; n++) weights[n] /= total;
}

// A counting sort.
CPU_NOINLINE void sort_by_expert(OP_PARAMS(SortByExpert)) {
    const SortByExpert args = *op;
    int rows = count_rows(c, args.header) * args.top_k;
    global int *routing = (global int *)floats_of(c, args.target, 0);
    global int *sorted = routing + SORTED_ROWS_OFFSET, *counters = sorted + 4 * rows;
    global Panel *panels = (global Panel *)(sorted + rows);
    for (int expert = 0; expert < args.experts; expert++) counters[expert] = 0;
    for (int row = 0; row < rows; row++) counters[expert_of(c, args.choices, args.top_k, row)]++;
    int first = 0, panel = 0;
    for (int expert = 0; expert < args.experts; expert++) {
        int end = first + counters[expert];
        counters[expert] = first;
        for (; first < end; first += panels[panel++].count)
            panels[panel] = (Panel){expert, first, min(end - first, CPU_PANEL_ROWS)};
    }
    routing[0] = panel;
    for (int row = 0; row < rows; row++)
        sorted[counters[expert_of(c, args.choices, args.top_k, row)]++] = row;
}

INLINE global const int *routing_of(OP_PARAMS(Matmul)) {
    return (global const int *)floats_of(c, op->routing, 0);
}

INLINE int count_panels(OP_PARAMS(Matmul)) {
    return op->routing.offset ? routing_of(c, op)[0]
                              : (count_rows(c, op->header) + CPU_PANEL_ROWS - 1) / CPU_PANEL_ROWS;
}

INLINE Panel find_panel(OP_PARAMS(Matmul), int panel) {
    int rows = count_rows(c, op->header), first = panel * CPU_PANEL_ROWS;
    if (!op->routing.offset) return (Panel){0, first, min(rows - first, CPU_PANEL_ROWS)};
    return ((global const Panel *)(routing_of(c, op) + SORTED_ROWS_OFFSET + rows))[panel];
}

// Returns a row of the target. Divide it by `fan_out` to get the row of the source.
INLINE int row_in_panel(OP_PARAMS(Matmul), Panel panel, int n) {
    return op->routing.offset ? routing_of(c, op)[SORTED_ROWS_OFFSET + panel.first + n]
                              : panel.first + n;
}
