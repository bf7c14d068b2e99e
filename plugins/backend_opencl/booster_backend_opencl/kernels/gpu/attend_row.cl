// Attention for decoding. A work-group takes one row, one KV head with up to QUERIES of its
// queries, and one split of the row's keys. The split that ends last merges all of them.
//
// The keys come in chunks of CHUNK_PAGES pages. An item of work is one tile of one page, and a pair
// of its columns: two tokens in a tile of keys, and two dimensions in a tile of values.

#define CHUNK_TOKENS (CHUNK_PAGES * PAGE_TOKENS)
#define ITEMS (CHUNK_PAGES * HEAD_TILES * 16)
#define OWN_ITEMS ((ITEMS + WORK_GROUP_SIZE - 1) / WORK_GROUP_SIZE)
#define MAX_PARTS 16 // the work-items that find each query's highest score in a chunk
#define EACH_QUERY UNROLLED_FOR (int q = 0; q < QUERIES; q++)
// Unrolling lets a tile's loads start at once, as far as the registers allow.
#if QUERIES > 4
#define OVER_TILE_ROWS _Pragma("unroll 16") for
#else
#define OVER_TILE_ROWS UNROLLED_FOR
#endif
#define EACH_ITEM UNROLLED_FOR (int n = 0; n < OWN_ITEMS; n++)

typedef struct {
    union {
        float queries[HEAD_SIZE][QUERIES];
        float2 splits[QUERIES][MAX_SPLITS];  // the highest score and the sum of weights of each
    };
    union {
        float dots[HEAD_TILES][QUERIES][CHUNK_TOKENS];  // each tile's part of the scores
        float sums[CHUNK_PAGES][QUERIES][HEAD_SIZE];    // each page's part of the result
    };
    float weights[CHUNK_TOKENS][QUERIES];  // the scores, and then their exponentials
    float staged[2 * HEAD_SIZE];
    float maxima[MAX_PARTS][QUERIES], exp_sums[CHUNK_PAGES][QUERIES];
    float max_scores[QUERIES], rescales[QUERIES];
    int is_last;
} Shared;

typedef struct {
    int page, tile, pair;  // the page is counted within the chunk
} Item;

INLINE Item own_item(int n) {
    uint i = n * WORK_GROUP_SIZE + LOCAL_ID;
    return (Item){i / (16 * HEAD_TILES), i / 16 % HEAD_TILES, i % 16};
}

// The spare items, and those past the last page, have no work.
INLINE bool has_page(Item item, int2 pages) {
    return item.page < min(pages.y - pages.x, CHUNK_PAGES);
}

// Finds the item's tile of keys in the first chunk of `pages`, and prefetches it and its values.
INLINE global const KvTile *fetch_tile(const Context *c, const FusedAttention *op, int head,
                                       global const Row *row, int2 pages, Item item) {
    int page = min(pages.x + item.page, pages.y - 1), part = item.pair * (sizeof(KvTile) / 16);
    global const KvTile *keys = page_tiles(c, op, head, row, page) + item.tile;
    prefetch_line((global const uchar *)keys + part);
    prefetch_line((global const uchar *)(keys + HEAD_TILES) + part);
    return keys;
}

INLINE void multiply_keys(local Shared *s, global const KvTile *keys, Item item) {
    float2 dots[QUERIES];
    EACH_QUERY dots[q] = 0.0f;
    OVER_TILE_ROWS (int i = 0; i < 32; i++) {
        float2 two = tile_pair(keys, i, item.pair);
        EACH_QUERY dots[q] += two * s->queries[item.tile * 32 + i][q];
    }
    int token = 2 * item.pair, at = item.page * 16 + item.pair;
    float2 scales = (float2)(token_scale(keys, token), token_scale(keys, token + 1));
    EACH_QUERY ((local float2 *)s->dots[item.tile][q])[at] = dots[q] * scales;
}

// `visible` is the page's tokens that the row attends to. The other slots may hold anything.
INLINE void add_values(local Shared *s, global const KvTile *values, Item item, int2 visible,
                       float2 sums[QUERIES], float exp_sums[QUERIES]) {
    OVER_TILE_ROWS (int token = 0; token < PAGE_TOKENS; token++) {
        float2 two = tile_pair(values, token, item.pair) * token_scale(values, token);
        if (token < visible.x || token >= visible.y) two = 0.0f;
        EACH_QUERY {
            float weight = s->weights[item.page * PAGE_TOKENS + token][q];
            sums[q] += two * weight, exp_sums[q] += weight;
        }
    }
}

// Turns the chunk's dot products into weights, and updates each query's highest score.
INLINE void softmax_chunk(local Shared *s, const FusedAttention *op, int2 visible) {
    PARALLEL_FOR(i, CHUNK_TOKENS * QUERIES) {
        int token = i % CHUNK_TOKENS, q = i / CHUNK_TOKENS;
        float score = NEG_INF;
        if (token >= visible.x && token < visible.y) {
            score = 0.0f;
            UNROLLED_FOR (int tile = 0; tile < HEAD_TILES; tile++) score += s->dots[tile][q][token];
            score = cap_score(op, score);
        }
        s->weights[token][q] = score;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    PARALLEL_FOR(i, MAX_PARTS * QUERIES) {
        int q = i % QUERIES;
        float highest = s->max_scores[q];
        UNROLLED_FOR (int token = 0; token < CHUNK_TOKENS; token += MAX_PARTS)
            highest = fmax(highest, s->weights[token + i / QUERIES][q]);
        s->maxima[i / QUERIES][q] = highest;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    int q = LOCAL_ID % QUERIES;
    float highest = NEG_INF;
    UNROLLED_FOR (int part = 0; part < MAX_PARTS; part++)
        highest = fmax(highest, s->maxima[part][q]);
    PARALLEL_FOR(i, CHUNK_TOKENS * QUERIES)
        s->weights[i / QUERIES][q] = fast_exp(s->weights[i / QUERIES][q] - highest);
    if (LOCAL_ID < QUERIES)
        s->rescales[q] = fast_exp(s->max_scores[q] - highest), s->max_scores[q] = highest;
    barrier(CLK_LOCAL_MEM_FENCE);
}

// A split's result for one query: its highest score, its sum of weights, and from 16 on its values.
INLINE global float *partial_of(const Context *c, const FusedAttention *op, int query, int split) {
    size_t number = (size_t)query * get_num_groups(0) + split;
    return c->scratch + op->partials.offset + number * (HEAD_SIZE + 16);
}

// One dimension of a query's result, from all its splits. `query` counts those of all rows.
INLINE float merge_splits(const Context *c, const FusedAttention *op, local const float2 *headers,
                          int query, int head, int splits, int at) {
    float max_score = NEG_INF, exp_sum = 0.0f, sum = 0.0f;
    for (int split = 0; split < splits; split++) max_score = fmax(max_score, headers[split].x);
    _Pragma("unroll 8") for (int split = 0; split < splits; split++) {
        float rescale = fast_exp(headers[split].x - max_score);
        exp_sum += headers[split].y * rescale;
        sum += read_published(partial_of(c, op, query, split) + 16 + at) * rescale;
    }
    return sum * final_factor(c, op, head, max_score, exp_sum);
}

// With `stores`, the kernel first writes the row's key and value to the cache. `arrivals` counts
// the finished splits of each row and head, and is left at zero.
GPU_KERNEL attend_row(ATTENTION_PARAMS, volatile global int *arrivals, int stores) {
    KERNEL_PROLOGUE(sizeof(Shared) / 4);
    local Shared *s = (local Shared *)shared;
    const int per_kv = op.queries_per_kv, groups = (per_kv + QUERIES - 1) / QUERIES;
    const int split = get_group_id(0), head = get_group_id(1) / groups, row_index = get_group_id(2);
    const int first_query = head * per_kv + get_group_id(1) % groups * QUERIES;
    const int queries = min((head + 1) * per_kv - first_query, QUERIES);
    global const Row *row = batch_row(c, row_index);
    const int2 visible = (int2)(first_visible(op.window, row->position), row->last + 1);

    // Divide the row's range of pages among the splits. A short row does not need all of them.
    int2 pages = (int2)(visible.x / PAGE_TOKENS, row->last / PAGE_TOKENS + 1);
    int chunks = (pages.y - pages.x + CHUNK_PAGES - 1) / CHUNK_PAGES;
    int split_chunks = (chunks + get_num_groups(0) - 1) / get_num_groups(0);
    const int splits = (chunks + split_chunks - 1) / split_chunks;
    if (split >= splits) return;
    pages.x += split * split_chunks * CHUNK_PAGES;
    pages.y = min(pages.y, pages.x + split_chunks * CHUNK_PAGES);
    global const KvTile *tiles[OWN_ITEMS];
    EACH_ITEM tiles[n] = fetch_tile(c, &op, head, row, pages, own_item(n));

    // Prepare the queries. The last split stores the new token, as no other reads its page.
    const bool has_newest = stores && split == splits - 1;
    global KvTile *newest = page_tiles(c, &op, head, row, pages.y - 1);
    if (has_newest) stage_token(c, &op, row_index, head, s->staged);
    PARALLEL_FOR(i, QUERIES * HALF_HEAD) {
        int q = i / HALF_HEAD, query = first_query + min(q, queries - 1), at = i % HALF_HEAD;
        Head own = find_head(c, op.queries, row_index, query, scale_at(&op, row->position));
        float2 y = head_pair(own, at);
        s->queries[at][q] = y.x, s->queries[at + HALF_HEAD][q] = y.y;
    }
    if (LOCAL_ID < QUERIES) s->max_scores[LOCAL_ID] = NEG_INF;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (has_newest) store_staged(newest, row->position % PAGE_TOKENS, s->staged);
    barrier(CLK_GLOBAL_MEM_FENCE);

    float2 sums[OWN_ITEMS][QUERIES];
    float exp_sums[OWN_ITEMS][QUERIES];
    EACH_ITEM EACH_QUERY sums[n][q] = 0.0f, exp_sums[n][q] = 0.0f;
    do {
        EACH_ITEM if (has_page(own_item(n), pages)) multiply_keys(s, tiles[n], own_item(n));
        barrier(CLK_LOCAL_MEM_FENCE);
        softmax_chunk(s, &op, visible - pages.x * PAGE_TOKENS);
        EACH_ITEM {
            Item item = own_item(n);
            EACH_QUERY sums[n][q] *= s->rescales[q], exp_sums[n][q] *= s->rescales[q];
            int2 in_page = visible - (pages.x + item.page) * PAGE_TOKENS;
            if (has_page(item, pages))
                add_values(s, tiles[n] + HEAD_TILES, item, in_page, sums[n], exp_sums[n]);
        }
        pages.x += CHUNK_PAGES;
        if (pages.x < pages.y)
            EACH_ITEM tiles[n] = fetch_tile(c, &op, head, row, pages, own_item(n));
    } while (pages.x < pages.y);

    // Add up the items' sums. They are the result, or one split's part of it.
    EACH_ITEM {
        Item item = own_item(n);
        if (item.page >= CHUNK_PAGES) continue;
        EACH_QUERY ((local float2 *)s->sums[item.page][q])[item.tile * 16 + item.pair] = sums[n][q];
        if (item.tile == 0 && item.pair == 0) EACH_QUERY s->exp_sums[item.page][q] = exp_sums[n][q];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const int row_query = row_index * op.kv_heads * per_kv + first_query;
    PARALLEL_FOR(i, queries * HEAD_SIZE) {
        int q = i / HEAD_SIZE, at = i % HEAD_SIZE;
        float sum = 0.0f, exp_sum = 0.0f, max_score = s->max_scores[q];
        UNROLLED_FOR (int page = 0; page < CHUNK_PAGES; page++)
            sum += s->sums[page][q][at], exp_sum += s->exp_sums[page][q];
        if (splits == 1) {
            s->sums[0][q][at] = sum * final_factor(c, &op, first_query + q, max_score, exp_sum);
        } else {
            global float *partial = partial_of(c, &op, row_query + q, split);
            publish(partial + 16 + at, sum);
            if (at == 0) publish(partial, max_score), publish(partial + 1, exp_sum);
        }
    }

    // No work-group waits for another: the one that arrives last does what is left.
    if (splits > 1) fence_device();
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (LOCAL_ID == 0) {
        volatile global int *arrived = arrivals + row_index * get_num_groups(1) + get_group_id(1);
        s->is_last = splits == 1 || atomic_inc(arrived) == splits - 1;
        if (splits > 1 && s->is_last) atomic_xchg(arrived, 0), fence_device();
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    PARALLEL_FOR(i, s->is_last && splits > 1 ? queries * splits : 0) {
        int q = i % queries, other = i / queries;
        global float *partial = partial_of(c, &op, row_query + q, other);
        s->splits[q][other] = (float2)(read_published(partial), read_published(partial + 1));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    global float *result = floats_of(c, op.result, row_index) + first_query * op.unpadded_size;
    PARALLEL_FOR(i, s->is_last ? queries * HEAD_SIZE : 0) {
        int q = i / HEAD_SIZE, at = i % HEAD_SIZE;
        if (splits > 1)
            s->sums[0][q][at] =
                merge_splits(c, &op, s->splits[q], row_query + q, first_query + q, splits, at);
        if (at < op.unpadded_size) result[q * op.unpadded_size + at] = s->sums[0][q][at];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    PARALLEL_FOR(i, s->is_last ? queries * HEAD_TILES : 0) {
        local const float *y = (local const float *)s->sums + i * 32;
        int group = first_query * HEAD_TILES + i;
        pack_group(c, op.packed, row_index, group, local16(y), local16(y + 16));
    }
}
