// Attention on a CPU. A task is a run of rows, one KV head, and one chunk of keys or all of them.
// The queries that share the head go through each page together, so it is read once.

#define QUERIES 6  // their sums fill twelve of AVX2's sixteen registers

// sums[q][0..31] += a[q][i] * b[i][0..31] for each i below `count`. It gives scores from keys, and
// mixes values by their weights. `ahead` is the memory that is needed next.
INLINE void add_products_of(const int queries, const int vectors, float16 *sums, int sums_stride,
                            const float *a, int a_stride, global const half *b, int b_stride,
                            int count, global const half *ahead) {
    float16 held[2][QUERIES];
    UP_TO(v, vectors, 2) UP_TO(q, queries, QUERIES) held[v][q] = sums[q * sums_stride + v];
    for (size_t i = 0; i < count; i++) {
        PREFETCH(ahead + i * 16 * vectors);
        UP_TO(v, vectors, 2) {
            float16 row = LOAD_HALVES(b + i * b_stride + v * 16);
            UP_TO(q, queries, QUERIES) held[v][q] += row * a[q * a_stride + i];
        }
    }
    UP_TO(v, vectors, 2) UP_TO(q, queries, QUERIES) sums[q * sums_stride + v] = held[v][q];
}

INLINE void add_products(int queries, float16 *sums, int sums_stride, const float *a, int a_stride,
                         global const half *b, int b_stride, int count, global const half *ahead) {
#define FOR(n, vectors)                                                                       \
    case n:                                                                                   \
        for (int v = 0; v < 2; v += vectors)                                                  \
            add_products_of(n, vectors, sums + v, sums_stride, a, a_stride, b + v * 16, b_stride, \
                            count, ahead + v * count * 16);                                      \
        break;
    switch (queries) { FOR(1, 2) FOR(2, 2) FOR(3, 1) FOR(4, 1) FOR(5, 1) FOR(6, 1) }
#undef FOR
}

// Turns scores into weights. Only the keys from `first` to `last` may be seen.
INLINE void weigh(float16 *scores, int vectors, int first, int last, float cap, Partial *result) {
    const int16 lanes = (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    float16 tops = LOWEST, totals = 0.0f;
    for (int i = 0; i < vectors; i++) {
        if (cap) scores[i] = soft_cap16(scores[i], cap);
        if (i * 16 < first || i * 16 + 15 > last)
            scores[i] = lanes + i * 16 < first || lanes + i * 16 > last ? 2 * LOWEST : scores[i];
        tops = LARGER(scores[i], tops);
    }
    float top = result->top = max16(tops);
    for (int i = 0; i < vectors; i++) totals += scores[i] = exp16(scores[i] - top);
    result->total = sum16(totals);
}

// `queries` counts from `first` through the run's rows, and through each row's heads.
APART void attend_chunk(STEP, Run run, int head, int first, int queries, int chunk,
                        Partial *results) {
    Row row = batch_row(c, run.first);
    int end = row.position + (first + queries - 1) / GROUP + 1;
    int from = max(chunk * CHUNK, first_visible(s, row.position + first / GROUP) / PAGE * PAGE);
    int to = min(chunk * CHUNK + CHUNK, end), vectors = max(to - from + PAGE - 1, 0) / PAGE * 2;
    float16 query[QUERIES][HEAD / 16], scores[QUERIES][CHUNK / 16];
    for (int q = 0; q < queries; q++) {
        global const float *x = source_row(c, s, run.first + (first + q) / GROUP);
        x += (head * GROUP + (first + q) % GROUP) * HEAD;
        for (int i = 0; i < HEAD / 16; i++) query[q][i] = ((global const float16 *)x)[i];
        for (int i = 0; i < HEAD / 16; i++) results[q].values[i] = 0.0f;
        for (int i = 0; i < vectors; i++) scores[q][i] = 0.0f;
    }
    for (int at = from; at < to; at += PAGE) {
        global const half *ahead = at + PAGE < to ? keys_of(c, s, row, head, at + PAGE)
                                                  : keys_of(c, s, row, head, from) + KEYS_SIZE;
        add_products(queries, scores[0] + (at - from) / 16, CHUNK / 16, (float *)query, HEAD,
                     keys_of(c, s, row, head, at), PAGE, HEAD, ahead);
    }
    for (int q = 0; q < queries; q++) {
        int position = row.position + (first + q) / GROUP;
        weigh(scores[q], vectors, first_visible(s, position) - from, position - from, s->cap,
              results + q);
    }
    for (int at = from; at < to; at += PAGE) {
        global const half *values = keys_of(c, s, row, head, at) + KEYS_SIZE;
        global const half *ahead = keys_of(c, s, row, head, min(at + PAGE, end - 1));
        if (at + PAGE < to) ahead += KEYS_SIZE;
        for (int i = 0; i < HEAD; i += 32)
            add_products(queries, results->values + i / 16, sizeof(Partial) / 64,
                         (float *)scores + (at - from), CHUNK, values + i, HEAD, min(to - at, PAGE),
                         ahead + i * PAGE);
    }
}

APART void attend(STEP, int task) {
    int splits = c->batch->splits, runs = c->batch->runs;
    int split = task % splits, head = task / splits / runs;
    Run run = ((global const Run *)batch_ints(c, c->batch->runs_at))[task / splits % runs];
    int position = batch_row(c, run.first).position;
    int first_chunk = splits > 1 ? split : first_visible(s, position) / CHUNK;
    int last_chunk = splits > 1 ? split : (position + run.count - 1) / CHUNK;
    int count = run.count * GROUP, turns = (count + QUERIES - 1) / QUERIES;
    for (int chunk = first_chunk; chunk <= last_chunk; chunk++) {
        for (int turn = 0; turn < turns; turn++) {
            int first = count * turn / turns, queries = count * (turn + 1) / turns - first;
            Partial results[QUERIES];
            attend_chunk(c, s, run, head, first, queries, chunk, results);
            for (int q = 0; q < queries; q++) {
                global Partial *to = split + partial_of(c, s->target, s->height * GROUP,
                    run.first + (first + q) / GROUP, head * GROUP + (first + q) % GROUP);
                if (chunk == first_chunk) {
                    *to = results[q];
                } else {
                    Partial all = *to;
                    join(&all, results + q);
                    *to = all;
                }
            }
        }
    }
}
