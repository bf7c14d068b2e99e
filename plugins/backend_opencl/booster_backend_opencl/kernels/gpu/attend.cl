// Attention on a GPU. A team has one row, one KV head with all its queries, and one chunk of keys
// or all of them. Members first take a key each and then a column of the values each, so that
// neighbours read neighbouring halves both times.

#define COLUMNS ((HEAD + TEAM - 1) / TEAM)

TEAM_KERNEL attend(BUFFERS, int step) {
    ENTER(GROUP * (HEAD + CHUNK + 2));
    local float *queries = shared, *scores = queries + GROUP * HEAD;
    local float *tops = scores + GROUP * CHUNK, *fades = tops + GROUP;
    int splits = c->batch->splits, split = get_group_id(0) % splits;
    int head = get_group_id(0) / splits, at = get_group_id(1);
    Row row = batch_row(c, at);
    int from = first_visible(s, row.position), to = row.position + 1;
    if (splits > 1) from = max(from, split * CHUNK), to = min(to, split * CHUNK + CHUNK);

    float sums[COLUMNS][GROUP], totals[GROUP];
    for (int q = 0; q < GROUP; q++) {
        totals[q] = 0.0f;
        for (int n = 0; n < COLUMNS; n++) sums[n][q] = 0.0f;
    }
    SHARE_OUT(i, GROUP * HEAD) queries[i] = source_row(c, s, at)[head * GROUP * HEAD + i];
    SHARE_OUT(q, GROUP) tops[q] = LOWEST;
    barrier(CLK_LOCAL_MEM_FENCE);

    for (; from < to; from += CHUNK) {
        int count = min(to - from, CHUNK);
        SHARE_OUT(key, count) {
            global const half *keys = keys_of(c, s, row, head, from + key) + (from + key) % PAGE;
            float dots[GROUP];
            UNROLLED (int q = 0; q < GROUP; q++) dots[q] = 0.0f;
            for (int i = 0; i < HEAD; i++) {
                float k = vload_half(i * PAGE, keys);
                UNROLLED (int q = 0; q < GROUP; q++) dots[q] += k * queries[q * HEAD + i];
            }
            UNROLLED (int q = 0; q < GROUP; q++)
                scores[key * GROUP + q] = s->cap > 0 ? s->cap * tanh(dots[q] / s->cap) : dots[q];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        SHARE_OUT(q, GROUP) {
            float top = tops[q];
            for (int key = 0; key < count; key++) top = fmax(top, scores[key * GROUP + q]);
            fades[q] = exp(tops[q] - top);
            tops[q] = top;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        SHARE_OUT(i, count * GROUP) scores[i] = exp(scores[i] - tops[i % GROUP]);
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLLED (int q = 0; q < GROUP; q++) {
            totals[q] *= fades[q];
            UNROLLED (int n = 0; n < COLUMNS; n++) sums[n][q] *= fades[q];
        }
        for (int key = 0; key < count && MEMBER < HEAD; key++) {
            global const half *values = keys_of(c, s, row, head, from + key) + KEYS_SIZE;
            values += (from + key) % PAGE * HEAD;
            UNROLLED (int q = 0; q < GROUP; q++) totals[q] += scores[key * GROUP + q];
            UNROLLED (int n = 0; n < COLUMNS; n++) {
                float v = vload_half(min(n * TEAM + MEMBER, HEAD - 1), values);
                UNROLLED (int q = 0; q < GROUP; q++) sums[n][q] += v * scores[key * GROUP + q];
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    UNROLLED (int q = 0; q < GROUP; q++) {
        global Partial *result = partial_of(c, s->target, s->height * GROUP, at, head * GROUP + q) + split;
        UNROLLED (int n = 0; n < COLUMNS; n++)
            if (n * TEAM + MEMBER < HEAD) ((global float *)result)[n * TEAM + MEMBER] = sums[n][q];
        if (MEMBER == 0) result->top = tops[q], result->total = totals[q];
    }
}
