// The paged KV cache. A KvTile holds 32 dimensions of a head for the 32 tokens of a page. For each
// KV head, a page holds the tiles of the keys, with a column for each token, and then the tiles of
// the values, with a row for each token.

typedef struct {
#if KV_CACHE_Q8
    char elements[32][32];
    ushort scales[PAGE_TOKENS];  // fp16, one for each token
#else
    ushort elements[32][32];  // fp16
#endif
} KvTile;

// The first tile of a KV head, in the page that holds `position` of the row's sequence.
INLINE global KvTile *kv_tiles_of(const Context *c, PageSlice cache, int head_size, int head,
                                  global const Row *row, int position) {
    int page = batch_ints(c, row->pages[cache.pool])[position / PAGE_TOKENS];
    return (global KvTile *)page_of(c, cache, page) + head * (head_size / 16);
}

// The first position that a token attends to. A `window` of 0 means full attention.
INLINE int first_visible(uint window, int position) {
    return window ? max(position + 1 - (int)window, 0) : 0;
}

// What a query's scores are multiplied by. `Attention` describes the parameters.
INLINE float score_scale(float scale, float temperature_scale, uint period, int position) {
    return period ? scale * (1.0f + temperature_scale * log(1.0f + position / period)) : scale;
}

// Writes a token's 32 numbers into a tile, starting at the element `first` and `stride` apart.
INLINE void store_token(global KvTile *tile, int token, int first, const int stride,
                        global const float16 *x) {
    // Clamp to the range of fp16: an infinity in the cache would turn even a weight of 0 into NaN.
    float16 a = clamp16(x[0], 65504.0f), b = clamp16(x[1], 65504.0f);
#if KV_CACHE_Q8
    float scale = max16(FAST_MAX(FAST_MAX(a, -a), FAST_MAX(b, -b))) / 127;
    float inverse = scale > 0.0f ? 1.0f / scale : 0.0f;
    int16 codes[2] = {round16(a * inverse), round16(b * inverse)};
    for (int i = 0; i < 32; i++)
        ((global char *)tile->elements)[first + i * stride] = ((int *)codes)[i];
    vstore_half_rte(scale, token, (global half *)tile->scales);
#else
    store_fp16(a, (global half *)tile->elements + first, stride);
    store_fp16(b, (global half *)tile->elements + first + 16 * stride, stride);
#endif
}

CPU_NOINLINE void kv_store(OP_PARAMS(KvStore), int row_index) {
    global const Row *row = batch_row(c, row_index);
    int token = row->position % PAGE_TOKENS;
    global KvTile *tiles = kv_tiles_of(c, op->cache, op->head_size, 0, row, row->position);
    uint blocks = op->head_size / 32;
    PARALLEL_FOR(i, op->kv_heads * blocks) {
        global KvTile *keys = tiles + 2 * i - i % blocks;
        store_token(keys, token, token, PAGE_TOKENS, row_of(c, op->keys, row_index) + 2 * i);
        store_token(keys + blocks, token, token * 32, 1, row_of(c, op->values, row_index) + 2 * i);
    }
}
