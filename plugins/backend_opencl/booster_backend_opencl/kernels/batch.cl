// The batch that a pass runs on, as `_plan/batch.py` writes it, and the buffers that it uses.

typedef struct {
    int token, position;
    int last;      // the last position that it sees
    int flag;      // 1 in a sequence that is long for LongRoPE, or in the second text of a pair
    int pages[2];  // where its sequence's page numbers begin in the batch, for each pool
} Row;

// Neighbouring rows of one sequence, which attend together.
typedef struct {
    int first, count;
} Run;

// A sequence's tokens in this batch. The first `lead` of them want no logits.
typedef struct {
    int sequence, start, count;
    int lead, lead_row, output_row;
} Span;

// The header of an array of ints. The `_at` fields are offsets into that array.
typedef struct {
    int rows[3];  // in each set: ALL_ROWS, OUTPUT_ROWS and LOGIT_ROWS
    int first_logit_row;
    int runs[2];  // in the first two sets
    int spans;
    int splits;  // 1, or the number of chunks of keys if each is a task of its own
    int rows_at, runs_at, spans_at, counters_at;
} Batch;

typedef struct {
    global const uchar *matrices;
    global const float *vectors;
    global uchar *full_pool, *window_pool, *state_pool;
    global float *scratch;
    global const Batch *batch;
    global const int *ints;  // the same memory
#if TEAM > 1
    local float *shared;
#else
    int threads;
#endif
} Context;

#define BUFFERS                                                                        \
    global const uchar *matrices, global const float *vectors, global uchar *full_pool, \
        global uchar *window_pool, global uchar *state_pool, global float *scratch,     \
        global int *batch, global const Operation *operations
#define CONTEXT(last)                                                                      \
    {matrices, vectors, full_pool, window_pool, state_pool, scratch, (global Batch *)batch, \
     batch, last}

// The first parameters of a function that does an operation of that kind.
#define DOING(Kind) const Context *c, global const Kind *op

INLINE global const int *batch_ints(const Context *c, int at) { return c->ints + at; }

INLINE global const Row *batch_row(const Context *c, int row) {
    return (global const Row *)batch_ints(c, c->batch->rows_at) + row;
}

INLINE Span batch_span(const Context *c, int span) {
    return ((global const Span *)batch_ints(c, c->batch->spans_at))[span];
}

INLINE int row_in_span(Span span, int token) {
    return token < span.lead ? span.lead_row + token : span.output_row + token - span.lead;
}

INLINE int count_rows(const Context *c, Header header) {
    return c->batch->rows[header.rows] * header.copies;
}

INLINE global float *floats_of(const Context *c, Value value, int row) {
    return c->scratch + value.at + (size_t)row * value.stride;
}

// Every vector and every row of scratch begins at a multiple of 16 floats.
INLINE global float16 *row_of(const Context *c, Value value, int row) {
    return (global float16 *)floats_of(c, value, row);
}

INLINE global const float16 *vector_of(const Context *c, Vector vector) {
    return (global const float16 *)(c->vectors + vector);
}

INLINE global uchar *page_of(const Context *c, Place place, size_t page) {
    global uchar *pool = place.pool == FULL_POOL     ? c->full_pool
                         : place.pool == WINDOW_POOL ? c->window_pool
                                                     : c->state_pool;
    return pool + (page * place.page_size + place.at) * 64;
}
