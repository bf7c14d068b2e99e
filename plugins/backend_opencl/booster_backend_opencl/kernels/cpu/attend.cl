// Attention on a CPU. A task is a run of rows, one KV head, and one chunk of keys or all of them.
// The queries that share the head go through each square of the cache together, so it is read once.

#define QUERIES 6  // their sums fill twelve of AVX2's sixteen registers
#define SQUARES_AHEAD 2

typedef float16 Strip[QUERIES][2];  // 32 numbers for each query

INLINE float16 load_cells(global const Square *square, int row, int side) {
#if CACHES_BYTES
    return convert_float16(((global const char16 *)square->cells[row])[side]);
#else
    return LOAD_HALVES((global const half *)square->cells[row] + 16 * side);
#endif
}

// sums[q] += factors[q][i] * square[i] for each i below `count`, on some sides of 16 columns.
INLINE void add_sides(const int queries, const int sides, int side, Strip sums, Strip factors,
                      global const Square *square, int count, bool are_keys,
                      global const Square *ahead) {
    float16 held[2][QUERIES];
#if CACHES_BYTES
    global const half *stored = (global const half *)square->scales;
    float16 scales[2] = {LOAD_HALVES(stored), LOAD_HALVES(stored + 16)};
#endif
    UP_TO(s, sides, 2) UP_TO(q, queries, QUERIES) held[s][q] = sums[q][side + s];
    for (size_t i = 0; i < count; i++) {
        PREFETCH((global const char *)ahead + (side * 32 + i * sides) * sizeof(Square) / 64);
        UP_TO(s, sides, 2) {
            float16 row = load_cells(square, i, side + s);
#if CACHES_BYTES
            if (are_keys) row *= scales[side + s];
            else row *= ((float *)scales)[i];
#endif
            UP_TO(q, queries, QUERIES) held[s][q] += row * ((float *)factors[q])[i];
        }
    }
    UP_TO(s, sides, 2) UP_TO(q, queries, QUERIES) sums[q][side + s] = held[s][q];
}

// It gives scores from keys, and mixes values by their weights. `ahead` is needed soon.
APART void add_square(int queries, Strip sums, Strip factors, global const Square *square,
                      int count, bool are_keys, global const Square *ahead) {
#define FOR(n, sides)                                                                   \
    case n:                                                                             \
        for (int side = 0; side < 2; side += sides)                                     \
            add_sides(n, sides, side, sums, factors, square, count, are_keys, ahead); \
        break;
    switch (queries) { FOR(1, 2) FOR(2, 2) FOR(3, 1) FOR(4, 1) FOR(5, 1) FOR(6, 1) }
#undef FOR
}

// Turns a query's scores into weights, and returns the highest score and the sum of the weights.
// Only the keys from `first` to `last` may be seen.
INLINE float2 weigh(Strip *scores, int q, int pages, int first, int last, float cap) {
    const int16 lanes = (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    float16 tops = LOWEST, totals = 0.0f;
    for (uint i = 0; i < 2 * pages; i++) {
        float16 score = scores[i / 2][q][i % 2];
        int key = 16 * i;
        if (cap) score = soft_cap16(score, cap);
        if (key < first || key + 15 > last)
            score = lanes + key < first || lanes + key > last ? 2 * LOWEST : score;
        tops = LARGER(score, tops);
        scores[i / 2][q][i % 2] = score;
    }
    float top = max16(tops);
    for (int page = 0; page < pages; page++)
        UNROLLED (int side = 0; side < 2; side++)
            totals += scores[page][q][side] = exp16(scores[page][q][side] - top);
    return (float2)(top, sum16(totals));
}

// Some queries of one sequence, which share a KV head.
typedef struct {
    int count;
    global const Row *rows[QUERIES];
    int numbers[QUERIES];  // among all the queries of the batch
    Strip values[LARGEST_HEAD / 32];
} Queries;

// Leaves the queries' partial results for a chunk in `split`, or joins them to those there.
APART void attend_chunk(DOING(Attend), Queries *queries, int head, int chunk, int split,
                        bool joins) {
    int count = queries->count, blocks = op->head / 32;
    global const Row *row = queries->rows[0];
    int from = max(chunk * CHUNK, first_visible(op->window, row->position) / PAGE * PAGE);
    int to = min(chunk * CHUNK + CHUNK, queries->rows[count - 1]->last + 1);
    int pages = max(to - from + PAGE - 1, 0) / PAGE, squares = pages * blocks;

    // The squares in the order of their use: all keys, and then all values.
    global const Square *order[2 * CHUNK / PAGE * LARGEST_HEAD / 32 + SQUARES_AHEAD];
    for (int page = 0; page < pages; page++) {
        int position = from + page * PAGE;
        global const Square *own = squares_of(c, op->cache, op->head, head, row, position);
        for (int block = 0; block < blocks; block++) {
            order[page * blocks + block] = own + block;
            order[squares + page * blocks + block] = own + blocks + block;
        }
    }
    global const Square *next = squares_of(c, op->cache, op->head, head, row, min(to, row->last));
    for (int i = 0; i < SQUARES_AHEAD; i++) order[2 * squares + i] = next + i;

    Strip scores[CHUNK / PAGE], mixed[LARGEST_HEAD / 32];
    global const Square **square = order;
    for (int page = 0; page < pages; page++) {
        for (int q = 0; q < count; q++) scores[page][q][0] = scores[page][q][1] = 0.0f;
        for (int block = 0; block < blocks; block++, square++)
            add_square(count, scores[page], queries->values[block], *square, 32, true,
                       square[SQUARES_AHEAD]);
    }
    float2 weighed[QUERIES];
    for (int q = 0; q < count; q++) {
        global const Row *own = queries->rows[q];
        int first = first_visible(op->window, own->position);
        weighed[q] = weigh(scores, q, pages, first - from, own->last - from, op->cap);
        for (int block = 0; block < blocks; block++) mixed[block][q][0] = mixed[block][q][1] = 0.0f;
    }
    for (int page = 0; page < pages; page++)
        for (int block = 0; block < blocks; block++, square++)
            add_square(count, mixed[block], scores[page], *square,
                       min(to - from - page * PAGE, PAGE), false, square[SQUARES_AHEAD]);

    for (int q = 0; q < count; q++) {
        global Partial *all = partial_of(c, op->target, op->head, queries->numbers[q], split);
        if (joins) {
            float top = all->top;
            float2 weights = join_weights(&top, weighed[q].x);
            all->top = top, all->total = JOINED(all->total, weighed[q].y, weights);
            for (uint i = 0; i < 2 * blocks; i++)
                values_of(all)[i] = JOINED(values_of(all)[i], mixed[i / 2][q][i % 2], weights);
        } else {
            all->top = weighed[q].x, all->total = weighed[q].y;
            for (uint i = 0; i < 2 * blocks; i++) values_of(all)[i] = mixed[i / 2][q][i % 2];
        }
    }
}

// `first` counts through the run's rows, and through each row's queries for this KV head.
INLINE void load_queries(DOING(Attend), Run run, int head, int first, int count, Queries *queries) {
    queries->count = count;
    for (int q = 0; q < count; q++) {
        int row = run.first + (first + q) / op->group;
        int query = head * op->group + (first + q) % op->group;
        queries->rows[q] = batch_row(c, row);
        queries->numbers[q] = row * op->kv_heads * op->group + query;
        global const float16 *x = row_of(c, op->queries, row) + query * op->head / 16;
        float scale = query_scale(op, queries->rows[q]->position);
        for (uint i = 0; i < op->head / 16; i++) queries->values[i / 2][q][i % 2] = x[i] * scale;
    }
}

INLINE int count_attention_tasks(DOING(Attend)) {
    return op->kv_heads * c->batch->runs[op->header.rows] * c->batch->splits;
}

APART void attend(DOING(Attend), int task) {
    int splits = c->batch->splits, runs = c->batch->runs[op->header.rows];
    int split = task % splits, head = task / splits / runs;
    Run run = ((global const Run *)batch_ints(c, c->batch->runs_at))[task / splits % runs];
    int first_chunk = first_visible(op->window, batch_row(c, run.first)->position) / CHUNK;
    int last_chunk = batch_row(c, run.first + run.count - 1)->last / CHUNK;
    if (splits > 1) {
        if (split < first_chunk || split > last_chunk) return;
        first_chunk = last_chunk = split;
    }
    int count = run.count * op->group, turns = (count + QUERIES - 1) / QUERIES;
    for (int chunk = first_chunk; chunk <= last_chunk; chunk++) {
        for (int turn = 0; turn < turns; turn++) {
            Queries queries;
            int first = count * turn / turns;
            load_queries(c, op, run, head, first, count * (turn + 1) / turns - first, &queries);
            attend_chunk(c, op, &queries, head, chunk, split, chunk > first_chunk);
        }
    }
}
