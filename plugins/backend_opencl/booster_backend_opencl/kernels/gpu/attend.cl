// Attention on a GPU. A team has one row, one KV head with all its queries, and one chunk of keys
// or all of them. Members first take a key each and then a column of the values each, so that
// neighbours read neighbouring halves both times.

#define COLUMNS ((HEAD + TEAM - 1) / TEAM)

#define EACH_QUERY UNROLLED (int q = 0; q < GROUP; q++)

TEAM_KERNEL attend(BUFFERS, int step) {
    ENTER(GROUP * (HEAD + CHUNK + TEAM));
    local float *queries = shared, *scores = queries + GROUP * HEAD, *best = scores + GROUP * CHUNK;
    int splits = c->batch->splits, split = get_group_id(0) % splits;
    int head = get_group_id(0) / splits, at = get_group_id(1);
    Row row = batch_row(c, at);
    int first = max(first_visible(s, row.position), split * CHUNK);
    int end = min(row.position + 1, splits > 1 ? split * CHUNK + CHUNK : INT_MAX);
    int chunks = max((end - first + CHUNK - 1) / CHUNK, 1);

    float sums[COLUMNS][GROUP], tops[GROUP], totals[GROUP];
    EACH_QUERY {
        tops[q] = LOWEST, totals[q] = 0.0f;
        UNROLLED (int n = 0; n < COLUMNS; n++) sums[n][q] = 0.0f;
    }
    SHARE_OUT(i, GROUP * HEAD) queries[i] = source_row(c, s, at)[head * GROUP * HEAD + i];

    for (int chunk = 0; chunk < chunks; chunk++) {
        int from = first + chunk * CHUNK, count = min(end - from, CHUNK);
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH_QUERY best[q * TEAM + MEMBER] = tops[q];
        SHARE_OUT(key, count) {
            global const half *keys = keys_of(c, s, row, head, from + key) + (from + key) % PAGE;
            float dots[GROUP];
            EACH_QUERY dots[q] = 0.0f;
            for (int i = 0; i < HEAD; i++) {
                float k = vload_half(i * PAGE, keys);
                EACH_QUERY dots[q] += k * queries[q * HEAD + i];
            }
            EACH_QUERY {
                float score = s->cap > 0 ? s->cap * tanh(dots[q] / s->cap) : dots[q];
                scores[q * CHUNK + key] = score;
                best[q * TEAM + MEMBER] = fmax(best[q * TEAM + MEMBER], score);
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH_QUERY {
            float16 highest = LOWEST;
            UNROLLED (int i = 0; i < TEAM / 16; i++)
                highest = fmax(highest, vload16(i, best + q * TEAM));
            float top = max16(highest), fade = exp(tops[q] - top);
            tops[q] = top, totals[q] *= fade;
            UNROLLED (int n = 0; n < COLUMNS; n++) sums[n][q] *= fade;
        }
        SHARE_OUT(key, count)
            EACH_QUERY scores[q * CHUNK + key] = exp(scores[q * CHUNK + key] - tops[q]);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int key = 0; key < count; key++) {
            global const half *values = keys_of(c, s, row, head, from + key) + KEYS_SIZE;
            values += (from + key) % PAGE * HEAD;
            EACH_QUERY totals[q] += scores[q * CHUNK + key];
            UNROLLED (int n = 0; n < COLUMNS; n++) {
                float v = vload_half(min(n * TEAM + MEMBER, HEAD - 1), values);
                EACH_QUERY sums[n][q] += v * scores[q * CHUNK + key];
            }
        }
    }

    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_QUERY {
        global Partial *result =
            partial_of(c, s->target, s->height * GROUP, at, head * GROUP + q) + split;
        UNROLLED (int n = 0; n < COLUMNS; n++)
            if (n * TEAM + MEMBER < HEAD) ((global float *)result)[n * TEAM + MEMBER] = sums[n][q];
        if (MEMBER == 0) result->top = tops[q], result->total = totals[q];
    }
}
