// The paged cache. For each KV head, a page holds keys as [HEAD][PAGE], then values as
// [PAGE][HEAD]. HEAD is HEAD_VALUES padded with zeros to a multiple of 32.

#define KEYS_SIZE (PAGE * HEAD)

INLINE global half *keys_of(STEP, Row row, int head, int position) {
    size_t page = batch_ints(c, row.pages)[position / PAGE];
    return c->cache + (page * s->slots + s->slot + head) * (2 * KEYS_SIZE);
}

INLINE int first_visible(global const Step *s, int position) {
    return s->window ? max(position + 1 - (int)s->window, 0) : 0;
}

// What one query has gathered from some of its keys, with their weights not yet summing to 1.
typedef struct {
    float16 values[HEAD / 16];
    float top, total;  // the highest score, and the sum of the weights relative to it
} Partial;

INLINE global Partial *partial_of(const Context *c, uint at, int heads, int row, int head) {
    return (global Partial *)(c->scratch + at) + ((size_t)row * heads + head) * c->batch->splits;
}
