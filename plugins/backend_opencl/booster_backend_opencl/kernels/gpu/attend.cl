// Attention on a GPU. A team has one row, one KV head with as many of its queries as fit, and one
// chunk of keys or all of them. Members first take a key each and then a column of the values each,
// so that neighbours read neighbouring cells both times.
//
// Arrays have room for the model's largest head. Where a team has fewer queries than it has room
// for, the spare ones repeat the last.

#define COLUMNS ((MOST_HEAD + TEAM - 1) / TEAM)

#define EACH_QUERY UNROLLED (int q = 0; q < MOST_QUERIES; q++)

INLINE float load_cell(global const Square *square, int row, int column, int token) {
#if CACHES_BYTES
    return square->cells[row][column] * vload_half(token, (global const half *)square->scales);
#else
    return vload_half(column, (global const half *)square->cells[row]);
#endif
}

TEAM_KERNEL attend_kernel(BUFFERS, int at) {
    ENTER(Attend, MOST_QUERIES * (MOST_HEAD + CHUNK + TEAM));
    local float *queries = shared, *scores = queries + MOST_QUERIES * MOST_HEAD;
    local float *best = scores + MOST_QUERIES * CHUNK;
    const int size = op->head, group = op->group, splits = c->batch->splits;
    const int turns = (group + MOST_QUERIES - 1) / MOST_QUERIES, number = get_group_id(1);
    int split = get_group_id(0) % splits, turn = get_group_id(0) / splits % turns;
    int head = get_group_id(0) / splits / turns, first_query = head * group + turn * MOST_QUERIES;
    int own_queries = min(group - turn * MOST_QUERIES, MOST_QUERIES);
    global const Row *row = batch_row(c, number);
    int first = max(first_visible(op->window, row->position), split * CHUNK);
    int end = min(row->last + 1, splits > 1 ? split * CHUNK + CHUNK : INT_MAX);
    int chunks = max((end - first + CHUNK - 1) / CHUNK, 1);

    float sums[COLUMNS][MOST_QUERIES], tops[MOST_QUERIES], totals[MOST_QUERIES];
    float scale = query_scale(op, row->position);
    EACH_QUERY {
        tops[q] = LOWEST, totals[q] = 0.0f;
        UNROLLED (int n = 0; n < COLUMNS; n++) sums[n][q] = 0.0f;
        global const float *x = floats_of(c, op->queries, number);
        x += (first_query + min(q, own_queries - 1)) * size;
        SHARE_OUT(i, size) queries[q * MOST_HEAD + i] = x[i] * scale;
    }

    for (int chunk = 0; chunk < chunks; chunk++) {
        int from = first + chunk * CHUNK, count = min(end - from, CHUNK);
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH_QUERY best[q * TEAM + MEMBER] = tops[q];
        SHARE_OUT(key, count) {
            global const Square *squares = squares_of(c, op->cache, size, head, row, from + key);
            int token = (from + key) % PAGE;
            float dots[MOST_QUERIES];
            EACH_QUERY dots[q] = 0.0f;
            for (int i = 0; i < size; i++) {
                float k = load_cell(squares + i / 32, i % 32, token, token);
                EACH_QUERY dots[q] += k * queries[q * MOST_HEAD + i];
            }
            EACH_QUERY {
                float score = op->cap > 0 ? op->cap * tanh(dots[q] / op->cap) : dots[q];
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
            global const Square *squares = squares_of(c, op->cache, size, head, row, from + key);
            int token = (from + key) % PAGE;
            EACH_QUERY totals[q] += scores[q * CHUNK + key];
            UNROLLED (int n = 0; n < COLUMNS; n++) {
                int i = min(n * TEAM + MEMBER, size - 1);
                float v = load_cell(squares + (size + i) / 32, token, i % 32, token);
                EACH_QUERY sums[n][q] += v * scores[q * CHUNK + key];
            }
        }
    }

    barrier(CLK_LOCAL_MEM_FENCE);
    UP_TO(q, own_queries, MOST_QUERIES) {
        int query = number * op->kv_heads * group + first_query + q;
        global Partial *result = partial_of(c, op->target, size, query, split);
        UNROLLED (int n = 0; n < COLUMNS; n++)
            if (n * TEAM + MEMBER < size)
                ((global float *)values_of(result))[n * TEAM + MEMBER] = sums[n][q];
        if (MEMBER == 0) result->top = tops[q], result->total = totals[q];
    }
}
