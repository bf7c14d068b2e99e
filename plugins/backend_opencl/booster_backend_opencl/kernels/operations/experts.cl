// Routes tokens to experts, and sums what those give. A token's choice n is row token * used + n of
// the activations between the two.

APART void route(DOING(Route), int row) {
    if (MEMBER) return;
    global const float *scores = floats_of(c, op->scores, row), *bias = c->vectors + op->bias;
    global float *weights = floats_of(c, op->target, row);
    global int *chosen = (global int *)weights + op->used;
    const int experts = op->experts, used = op->used, has_bias = op->bias;
    // An insertion sort of the best so far, in which `weights` holds their ranks.
    for (int expert = 0; expert < experts; expert++) {
        float rank = has_bias ? scores[expert] + bias[expert] : scores[expert];
        int place = min(expert, used);
        for (; place > 0 && rank > weights[place - 1]; place--) {
            if (place == used) continue;
            weights[place] = weights[place - 1], chosen[place] = chosen[place - 1];
        }
        if (place < used) weights[place] = rank, chosen[place] = expert;
    }
    float top = scores[chosen[0]], total = 0.0f;
    for (int n = 0; n < used; n++) {
        float score = scores[chosen[n]];
        total += weights[n] = op->softmax ? exp16(score - top).s0 : score;
    }
    if (total < 0x1p-14f) total = 0x1p-14f;  // as llama.cpp keeps it from 0
    for (int n = 0; n < used; n++) weights[n] /= total;
}

APART void combine(DOING(Combine), int row) {
    const Combine own = *op;
    global const float *weights = floats_of(c, own.choices, row);
    global float16 *to = row_of(c, own.target, row);
    SHARE_OUT(i, own.target.width / 16) {
        float16 sum = 0.0f;
        for (int n = 0; n < own.used; n++)
            sum += row_of(c, own.source, row * own.used + n)[i] * weights[n];
        to[i] = sum;
    }
}

// Rows that a matmul multiplies together. With experts, `first` counts in the sorted rows.
typedef struct {
    int expert, first, count;
} Band;

// What `sort` writes: the number of bands, then the sorted rows, the bands, and a counter for each
// expert.
#define SORTED_ROWS_AT 16

INLINE int band_rows(int tokens) {
    return TEAM == 1 ? BAND : tokens >= MANY_ROWS ? MANY_ROWS : tokens > 1 ? FEW_ROWS : 1;
}

// A counting sort. The order of one expert's rows may vary, and no result depends on it.
APART void sort(DOING(Sort)) {
    const Sort own = *op;
    int tokens = count_rows(c, own.header), rows = tokens * own.used, most = band_rows(tokens);
    global int *groups = (global int *)floats_of(c, own.target, 0);
    global int *sorted = groups + SORTED_ROWS_AT, *counters = sorted + 4 * rows;
    global Band *bands = (global Band *)(sorted + rows);
#define EXPERT_OF(row) \
    ((global int *)floats_of(c, own.choices, (row) / own.used))[own.used + (row) % own.used]
    SHARE_OUT(expert, own.experts) counters[expert] = 0;
    team_wait();
    SHARE_OUT(row, rows) COUNT_UP(counters + EXPERT_OF(row));
    team_wait();
    if (MEMBER == 0) {
        int first = 0, band = 0;
        for (int expert = 0; expert < own.experts; expert++) {
            int end = first + counters[expert];
            counters[expert] = first;
            for (; first < end; first += bands[band++].count)
                bands[band] = (Band){expert, first, min(end - first, most)};
        }
        groups[0] = band;
    }
    team_wait();
    SHARE_OUT(row, rows) sorted[COUNT_UP(counters + EXPERT_OF(row))] = row;
#undef EXPERT_OF
}

INLINE global const int *groups_of(DOING(Matmul)) {
    return (global const int *)floats_of(c, op->routing, 0);
}

INLINE int count_bands(DOING(Matmul), int most) {
    return op->routing.at ? groups_of(c, op)[0] : (count_rows(c, op->header) + most - 1) / most;
}

INLINE Band find_band(DOING(Matmul), int band, int most) {
    int rows = count_rows(c, op->header);
    if (!op->routing.at) return (Band){0, band * most, min(rows - band * most, most)};
    return ((global const Band *)(groups_of(c, op) + SORTED_ROWS_AT + rows))[band];
}

// A row of the target. That of the source is this over `spread`.
INLINE int row_in_band(DOING(Matmul), Band band, int n) {
    return op->routing.at ? groups_of(c, op)[SORTED_ROWS_AT + band.first + n] : band.first + n;
}
