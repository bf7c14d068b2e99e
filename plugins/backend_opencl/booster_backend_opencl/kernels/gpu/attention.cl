// Flash attention on a GPU. A work-group takes one row, one KV head with as many of its queries as
// fit, and one chunk of keys or all of them. Each work-item first takes a key and then a column of
// the values, so that reads coalesce both times.
//
// The arrays have room for the model's largest head. If a work-group has fewer than MAX_QUERIES
// queries, the spare ones repeat the last.

#define COLUMNS ((MODEL_HEAD_SIZE + WORK_GROUP_SIZE - 1) / WORK_GROUP_SIZE)

#define EACH_QUERY UNROLLED_FOR (int q = 0; q < MAX_QUERIES; q++)

INLINE float load_kv(global const KvTile *tile, int row, int column, int token) {
#if KV_CACHE_Q8
    return tile->elements[row][column] * vload_half(token, (global const half *)tile->scales);
#else
    return vload_half(column, (global const half *)tile->elements[row]);
#endif
}

GPU_KERNEL attention_kernel(BUFFERS, int op_index) {
    KERNEL_PROLOGUE(Attention, MAX_QUERIES * (MODEL_HEAD_SIZE + CHUNK_KEYS + WORK_GROUP_SIZE));
    local float *queries = shared, *scores = queries + MAX_QUERIES * MODEL_HEAD_SIZE;
    local float *item_maxima = scores + MAX_QUERIES * CHUNK_KEYS;
    const int head_size = op->head_size, per_kv = op->queries_per_kv, splits = c->batch->splits;
    const int passes = (per_kv + MAX_QUERIES - 1) / MAX_QUERIES, row_index = get_group_id(1);
    int split = get_group_id(0) % splits, pass = get_group_id(0) / splits % passes;
    int head = get_group_id(0) / splits / passes, first_query = head * per_kv + pass * MAX_QUERIES;
    int own_queries = min(per_kv - pass * MAX_QUERIES, MAX_QUERIES);
    global const Row *row = batch_row(c, row_index);
    int first = max(first_visible(op->window, row->position), split * CHUNK_KEYS);
    int end = min(row->last + 1, splits > 1 ? split * CHUNK_KEYS + CHUNK_KEYS : INT_MAX);
    int chunks = max((end - first + CHUNK_KEYS - 1) / CHUNK_KEYS, 1);

    float sums[COLUMNS][MAX_QUERIES], max_scores[MAX_QUERIES], exp_sums[MAX_QUERIES];
    float scale = query_scale(op, row->position);
    EACH_QUERY {
        max_scores[q] = NEG_INF, exp_sums[q] = 0.0f;
        UNROLLED_FOR (int n = 0; n < COLUMNS; n++) sums[n][q] = 0.0f;
        global const float *x = floats_of(c, op->queries, row_index);
        x += (first_query + min(q, own_queries - 1)) * head_size;
        PARALLEL_FOR(i, head_size) queries[q * MODEL_HEAD_SIZE + i] = x[i] * scale;
    }

    for (int chunk = 0; chunk < chunks; chunk++) {
        int from = first + chunk * CHUNK_KEYS, count = min(end - from, CHUNK_KEYS);
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH_QUERY item_maxima[q * WORK_GROUP_SIZE + LOCAL_ID] = max_scores[q];
        PARALLEL_FOR(key, count) {
            global const KvTile *tiles =
                kv_tiles_of(c, op->cache, head_size, head, row, from + key);
            int token = (from + key) % PAGE_TOKENS;
            float dots[MAX_QUERIES];
            EACH_QUERY dots[q] = 0.0f;
            for (int i = 0; i < head_size; i++) {
                float k = load_kv(tiles + i / 32, i % 32, token, token);
                EACH_QUERY dots[q] += k * queries[q * MODEL_HEAD_SIZE + i];
            }
            EACH_QUERY {
                float score = op->softcap > 0 ? op->softcap * tanh(dots[q] / op->softcap) : dots[q];
                scores[q * CHUNK_KEYS + key] = score;
                item_maxima[q * WORK_GROUP_SIZE + LOCAL_ID] =
                    fmax(item_maxima[q * WORK_GROUP_SIZE + LOCAL_ID], score);
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH_QUERY {
            float16 highest = NEG_INF;
            UNROLLED_FOR (int i = 0; i < WORK_GROUP_SIZE / 16; i++)
                highest = fmax(highest, vload16(i, item_maxima + q * WORK_GROUP_SIZE));
            float max_score = max16(highest), rescale = exp(max_scores[q] - max_score);
            max_scores[q] = max_score, exp_sums[q] *= rescale;
            UNROLLED_FOR (int n = 0; n < COLUMNS; n++) sums[n][q] *= rescale;
        }
        PARALLEL_FOR(key, count)
            EACH_QUERY
                scores[q * CHUNK_KEYS + key] = exp(scores[q * CHUNK_KEYS + key] - max_scores[q]);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int key = 0; key < count; key++) {
            global const KvTile *tiles =
                kv_tiles_of(c, op->cache, head_size, head, row, from + key);
            int token = (from + key) % PAGE_TOKENS;
            EACH_QUERY exp_sums[q] += scores[q * CHUNK_KEYS + key];
            UNROLLED_FOR (int n = 0; n < COLUMNS; n++) {
                int i = min(n * WORK_GROUP_SIZE + LOCAL_ID, head_size - 1);
                float v = load_kv(tiles + (head_size + i) / 32, token, i % 32, token);
                EACH_QUERY sums[n][q] += v * scores[q * CHUNK_KEYS + key];
            }
        }
    }

    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL_TO(q, own_queries, MAX_QUERIES) {
        int query = row_index * op->kv_heads * per_kv + first_query + q;
        global Partial *result = partial_of(c, op->target, head_size, query, split);
        UNROLLED_FOR (int n = 0; n < COLUMNS; n++)
            if (n * WORK_GROUP_SIZE + LOCAL_ID < head_size)
                ((global float *)values_of(result))[n * WORK_GROUP_SIZE + LOCAL_ID] = sums[n][q];
        if (LOCAL_ID == 0) result->max_score = max_scores[q], result->exp_sum = exp_sums[q];
    }
}
