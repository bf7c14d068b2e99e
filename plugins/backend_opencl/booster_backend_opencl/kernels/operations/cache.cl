// The paged KV cache. A square is a page's 32 tokens by 32 numbers. For each KV head, a page holds
// the squares of the keys, with a column for each token, and then those of the values, with a row.

typedef struct {
#if CACHES_BYTES
    char cells[32][32];
    ushort scales[PAGE];  // fp16, one for each token
#else
    ushort cells[32][32];  // fp16
#endif
} Square;

// The first square of a KV head, in the page that holds a position of a row's sequence.
INLINE global Square *squares_of(const Context *c, Place cache, int head_size, int head,
                                 global const Row *row, int position) {
    int page = batch_ints(c, row->pages[cache.pool])[position / PAGE];
    return (global Square *)page_of(c, cache, page) + head * (head_size / 16);
}

INLINE int first_visible(uint window, int position) {
    return window ? max(position + 1 - (int)window, 0) : 0;
}

// Puts a token's 32 numbers into a square, from the cell `first` on and `stride` apart.
INLINE void put(global Square *square, int token, int first, const int stride,
                global const float16 *x) {
    // An infinity in the cache would spoil even the rows that give it no weight.
    float16 a = within16(x[0], 65504.0f), b = within16(x[1], 65504.0f);
#if CACHES_BYTES
    float scale = max16(LARGER(LARGER(a, -a), LARGER(b, -b))) / 127;
    float inverse = scale > 0.0f ? 1.0f / scale : 0.0f;
    int16 codes[2] = {nearest16(a * inverse), nearest16(b * inverse)};
    for (int i = 0; i < 32; i++)
        ((global char *)square->cells)[first + i * stride] = ((int *)codes)[i];
    vstore_half_rte(scale, token, (global half *)square->scales);
#else
    store_halves(a, (global half *)square->cells + first, stride);
    store_halves(b, (global half *)square->cells + first + 16 * stride, stride);
#endif
}

APART void store(DOING(Store), int at) {
    global const Row *row = batch_row(c, at);
    int token = row->position % PAGE;
    global Square *squares = squares_of(c, op->cache, op->head, 0, row, row->position);
    uint blocks = op->head / 32;
    SHARE_OUT(i, op->kv_heads * blocks) {
        global Square *keys = squares + 2 * i - i % blocks;
        put(keys, token, token, PAGE, row_of(c, op->keys, at) + 2 * i);
        put(keys + blocks, token, token * 32, 1, row_of(c, op->values, at) + 2 * i);
    }
}
