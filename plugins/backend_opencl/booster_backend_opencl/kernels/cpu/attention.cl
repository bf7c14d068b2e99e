// Flash attention on a CPU. A task is one RowRun, one KV head, and one chunk of keys or all of
// them. The queries that share the KV head go through each KvTile together, so the tile is read
// once.

#define QUERIES REGISTER_QUERIES  // processed together
#define TILES_AHEAD 2

typedef float16 QueryTile[QUERIES][2];  // 32 floats for each query

// Loads half a row of a tile. `side` is 0 for the first 16 columns and 1 for the last 16.
INLINE float16 load_kv16(global const KvTile *tile, size_t row, int side) {
#if KV_CACHE_Q8
    return convert_float16(((global const char16 *)tile->elements[row])[side]);
#else
    return LOAD_FP16((global const half *)tile->elements[row] + 16 * side);
#endif
}

// sums[q] += factors[q][i] * tile[i] for each row i below `count`. It covers `sides` halves of the
// tile's columns, starting with the half `side`.
INLINE void matmul_kv_sides(const int queries, const int sides, int side, QueryTile sums,
                            QueryTile factors, global const KvTile *tile, int count, bool are_keys,
                            global const KvTile *ahead) {
    float16 accumulators[2][QUERIES];
#if KV_CACHE_Q8
    global const half *stored = (global const half *)tile->scales;
    float16 scales[2] = {LOAD_FP16(stored), LOAD_FP16(stored + 16)};
#endif
    UNROLL_TO(s, sides, 2) UNROLL_TO(q, queries, QUERIES) accumulators[s][q] = sums[q][side + s];
    for (size_t i = 0; i < count; i++) {
        PREFETCH((global const char *)ahead + (side * 32 + i * sides) * (sizeof(KvTile) / 64));
        float16 row[2];
        UNROLL_TO(s, sides, 2) {
            row[s] = load_kv16(tile, i, side + s);
#if KV_CACHE_Q8
            if (are_keys) row[s] *= scales[side + s];
            else row[s] *= ((float *)scales)[i];
#endif
        }
        UNROLL_TO(q, queries, QUERIES) {
            float factor = ((float *)factors[q])[i];
            UNROLL_TO(s, sides, 2) accumulators[s][q] += row[s] * factor;
        }
    }
    UNROLL_TO(s, sides, 2) UNROLL_TO(q, queries, QUERIES) sums[q][side + s] = accumulators[s][q];
}

// Multiplies queries by a tile of keys to give scores, or softmax weights by a tile of values to
// give outputs. `ahead` is a later tile, which is prefetched meanwhile.
CPU_NOINLINE void matmul_kv_tile(int queries, QueryTile sums, QueryTile factors,
                                 global const KvTile *tile, int count, bool are_keys,
                                 global const KvTile *ahead) {
    UNROLLED_FOR (int n = 1; n <= QUERIES; n++) {
        if (n != queries) continue;
        const int sides = 2 * n < REGISTER_QUERIES ? 2 : REGISTER_SIDES;  // as registers allow
        for (int side = 0; side < 2; side += sides)
            matmul_kv_sides(n, sides, side, sums, factors, tile, count, are_keys, ahead);
    }
}

// Replaces a query's scores with exp(score - max), and returns the max and the sum of the results.
// Keys before `first` or after `last` are masked.
INLINE float2 softmax_scores(QueryTile *scores, int q, int pages, int first, int last, float cap) {
    const int16 lanes = (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    float16 max_scores = NEG_INF, exp_sums = 0.0f;
    for (uint i = 0; i < 2 * pages; i++) {
        float16 score = scores[i / 2][q][i % 2];
        int key = 16 * i;
        if (cap) score = soft_cap16(score, cap);
        if (key < first || key + 15 > last)
            score = lanes + key < first || lanes + key > last ? 2 * NEG_INF : score;
        max_scores = FAST_MAX(score, max_scores);
        scores[i / 2][q][i % 2] = score;
    }
    float max_score = max16(max_scores);
    for (int page = 0; page < pages; page++)
        UNROLLED_FOR (int side = 0; side < 2; side++)
            exp_sums += scores[page][q][side] = exp16(scores[page][q][side] - max_score);
    return (float2)(max_score, sum16(exp_sums));
}

// Up to QUERIES queries of one sequence that share a KV head.
typedef struct {
    int count;
    global const Row *rows[QUERIES];
    int numbers[QUERIES];  // each one's index among all the queries of the batch
    QueryTile values[MAX_HEAD_SIZE / 32];
} Queries;

// Attends to one chunk of keys, and writes each query's Partial for `split`. With `accumulates`,
// the result is merged into the Partial that is already there.
CPU_NOINLINE void attend_chunk(OP_PARAMS(Attention), Queries *queries, int head, int chunk,
                               int split, bool accumulates) {
    int count = queries->count, blocks = op->head_size / 32;
    global const Row *row = queries->rows[0];
    int from = max(chunk * CHUNK_KEYS,
                   first_visible(op->window, row->position) / PAGE_TOKENS * PAGE_TOKENS);
    int to = min(chunk * CHUNK_KEYS + CHUNK_KEYS, queries->rows[count - 1]->last + 1);
    int pages = max(to - from + PAGE_TOKENS - 1, 0) / PAGE_TOKENS, tiles = pages * blocks;

    // The tiles in the order of their use, for prefetching: all keys, and then all values.
    global const KvTile *order[2 * CHUNK_KEYS / PAGE_TOKENS * MAX_HEAD_SIZE / 32 + TILES_AHEAD];
    for (int page = 0; page < pages; page++) {
        int position = from + page * PAGE_TOKENS;
        global const KvTile *first_tile =
            kv_tiles_of(c, op->cache, op->head_size, head, row, position);
        for (int block = 0; block < blocks; block++) {
            order[page * blocks + block] = first_tile + block;
            order[tiles + page * blocks + block] = first_tile + blocks + block;
        }
    }
    global const KvTile *next =
        kv_tiles_of(c, op->cache, op->head_size, head, row, min(to, row->last));
    for (int i = 0; i < TILES_AHEAD; i++) order[2 * tiles + i] = next + i;

    QueryTile scores[CHUNK_KEYS / PAGE_TOKENS], mixed[MAX_HEAD_SIZE / 32];
    global const KvTile **tile = order;
    for (int page = 0; page < pages; page++) {
        for (int q = 0; q < count; q++) scores[page][q][0] = scores[page][q][1] = 0.0f;
        for (int block = 0; block < blocks; block++, tile++)
            matmul_kv_tile(count, scores[page], queries->values[block], *tile, 32, true,
                           tile[TILES_AHEAD]);
    }
    float2 softmax[QUERIES];
    for (int q = 0; q < count; q++) {
        global const Row *query_row = queries->rows[q];
        int first = first_visible(op->window, query_row->position);
        softmax[q] =
            softmax_scores(scores, q, pages, first - from, query_row->last - from, op->softcap);
        for (int block = 0; block < blocks; block++) mixed[block][q][0] = mixed[block][q][1] = 0.0f;
    }
    for (int page = 0; page < pages; page++)
        for (int block = 0; block < blocks; block++, tile++)
            matmul_kv_tile(count, mixed[block], scores[page], *tile,
                           min(to - from - page * PAGE_TOKENS, PAGE_TOKENS), false,
                           tile[TILES_AHEAD]);

    for (int q = 0; q < count; q++) {
        global Partial *partial =
            partial_of(c, op->target, op->head_size, queries->numbers[q], split);
        if (accumulates) {
            float max_score = partial->max_score;
            float2 factors = rescale_factors(&max_score, softmax[q].x);
            partial->max_score = max_score,
            partial->exp_sum = RESCALED_SUM(partial->exp_sum, softmax[q].y, factors);
            for (uint i = 0; i < 2 * blocks; i++)
                values_of(partial)[i] =
                    RESCALED_SUM(values_of(partial)[i], mixed[i / 2][q][i % 2], factors);
        } else {
            partial->max_score = softmax[q].x, partial->exp_sum = softmax[q].y;
            for (uint i = 0; i < 2 * blocks; i++) values_of(partial)[i] = mixed[i / 2][q][i % 2];
        }
    }
}

// Loads and scales queries. They are numbered row by row through the run, starting at `first`.
INLINE void load_queries(OP_PARAMS(Attention), RowRun run, int head, int first, int count,
                         Queries *queries) {
    queries->count = count;
    for (int q = 0; q < count; q++) {
        int row = run.first + (first + q) / op->queries_per_kv;
        int query = head * op->queries_per_kv + (first + q) % op->queries_per_kv;
        queries->rows[q] = batch_row(c, row);
        queries->numbers[q] = row * op->kv_heads * op->queries_per_kv + query;
        global const float16 *x = row_of(c, op->queries, row) + query * op->head_size / 16;
        float scale = query_scale(op, queries->rows[q]->position);
        for (uint i = 0; i < op->head_size / 16; i++)
            queries->values[i / 2][q][i % 2] = x[i] * scale;
    }
}

INLINE int count_key_ranges(OP_PARAMS(Attention)) {
    return op->kv_heads * c->batch->runs[op->header.rows] * c->batch->splits;
}

// If there are too few ranges of keys for all threads, several tasks share out a range's queries.
INLINE int tasks_per_key_range(OP_PARAMS(Attention)) {
    int wanted = c->threads / max(count_key_ranges(c, op), 1);
    return min(max(wanted, 1), (int)op->queries_per_kv);
}

INLINE int count_attention_tasks(OP_PARAMS(Attention)) {
    return count_key_ranges(c, op) * tasks_per_key_range(c, op);
}

CPU_NOINLINE void attention(OP_PARAMS(Attention), int task) {
    int parts = tasks_per_key_range(c, op), part = task % parts;
    task /= parts;
    int splits = c->batch->splits, runs = c->batch->runs[op->header.rows];
    int split = task % splits, head = task / splits / runs;
    RowRun run =
        ((global const RowRun *)batch_ints(c, c->batch->runs_offset))[task / splits % runs];
    int first_chunk = first_visible(op->window, batch_row(c, run.first)->position) / CHUNK_KEYS;
    int last_chunk = batch_row(c, run.first + run.count - 1)->last / CHUNK_KEYS;
    if (splits > 1) {
        if (split < first_chunk || split > last_chunk) return;
        first_chunk = last_chunk = split;
    }
    int all_queries = run.count * op->queries_per_kv, first_query = all_queries * part / parts;
    int count = all_queries * (part + 1) / parts - first_query;
    int passes = (count + QUERIES - 1) / QUERIES;
    for (int chunk = first_chunk; chunk <= last_chunk; chunk++) {
        for (int pass = 0; pass < passes; pass++) {
            Queries queries;
            int first = count * pass / passes, end = count * (pass + 1) / passes;
            load_queries(c, op, run, head, first_query + first, end - first, &queries);
            attend_chunk(c, op, &queries, head, chunk, split, chunk > first_chunk);
        }
    }
}
