// The batch of a forward pass, as `_plan/batch.py` writes it, and the buffers that the pass uses.

// One token of the batch. Each activation has a row for it.
typedef struct {
    int token, position;
    int last;      // the last position that this token attends to
    int flag;      // 1 for LongRoPE's long frequencies, or for the second text of a BERT pair
    int pages[2];  // the offset of the sequence's page table, in the full and the window pool
} Row;

// Consecutive rows of one sequence, whose attention is computed together.
typedef struct {
    int first, count;
} RowRun;

// One sequence's tokens in this batch. The first `non_outputs` of them need no logits. The two `_row`
// fields are the first row of each kind of token. The last three fields are a `LogUse` of
// `_plan/batch.py`.
typedef struct {
    int sequence, start, count;
    int non_outputs, non_output_row, output_row;
    int replayed, tentative, log_half;
} Span;

// The header of the batch, which is an array of ints. The `_offset` fields index that array.
typedef struct {
    int rows[3];  // the count in each RowSet: ALL_ROWS, OUTPUT_ROWS and LOGIT_ROWS
    int first_logit_row;
    int runs[2];  // the count of RowRuns in the first two sets
    int spans;
    int splits;  // the number of chunks of keys if each is its own task (split-K), or else 1
    int rows_offset, runs_offset, spans_offset, temperatures_offset;
} Batch;

// The buffers of a pass. Every operation gets them as `c`. For a CPU, `_native/launcher.py` fills
// them in.
typedef struct {
    global const uchar *matrices;
    global const float *vectors;
    global uchar *full_pool, *window_pool, *state_pool;
    global float *scratch;
    global const Batch *batch;
    global const int *ints;  // the batch again, as an array
#if WORK_GROUP_SIZE > 1
    local float *shared;  // the work-group's local memory
#else
    global const Operation *operations;
    int threads;
    int slices, first_slice, end_slice;  // the part of a row that a row-wise task works on
#endif
} Context;

// A GPU kernel's first parameters, and the Context that it makes of them.
#define BUFFERS                                                                             \
    global const uchar *restrict matrices, global const float *restrict vectors,            \
        global uchar *full_pool, global uchar *window_pool, global uchar *state_pool,       \
        global float *scratch, global int *batch, global const Operation *restrict operations
#define CONTEXT(last)                                                                       \
    {matrices, vectors, full_pool, window_pool, state_pool, scratch, (global Batch *)batch, \
     batch, last}

// The first parameters of a function that runs an operation of that kind.
#define OP_PARAMS(Kind) const Context *c, global const Kind *op

INLINE global const int *batch_ints(const Context *c, int offset) { return c->ints + offset; }

INLINE global const Row *batch_row(const Context *c, int row) {
    return (global const Row *)batch_ints(c, c->batch->rows_offset) + row;
}

INLINE Span batch_span(const Context *c, int span) {
    return ((global const Span *)batch_ints(c, c->batch->spans_offset))[span];
}

INLINE int row_in_span(Span span, int token) {
    return token < span.non_outputs ? span.non_output_row + token
                                    : span.output_row + token - span.non_outputs;
}

INLINE int count_rows(const Context *c, Header header) {
    return c->batch->rows[header.rows] * header.rows_per_token;
}

INLINE global float *floats_of(const Context *c, Value value, int row) {
    return c->scratch + value.offset + (size_t)row * value.stride;
}

// Every vector and every row of scratch begins at a multiple of 16 floats.
INLINE global float16 *row_of(const Context *c, Value value, int row) {
    return (global float16 *)floats_of(c, value, row);
}

INLINE global const float16 *vector_of(const Context *c, Vector vector) {
    return (global const float16 *)(c->vectors + vector);
}

INLINE global uchar *page_of(const Context *c, PageSlice slice, size_t page) {
    global uchar *pool = slice.pool == FULL_POOL     ? c->full_pool
                         : slice.pool == WINDOW_POOL ? c->window_pool
                                                     : c->state_pool;
    return pool + (page * slice.page_size + slice.offset) * 64;
}
