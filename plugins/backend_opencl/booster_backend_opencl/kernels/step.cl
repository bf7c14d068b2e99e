// What the host tells the kernels: the steps of a forward pass, and the batch to run them on.
// `_graph/steps.py` and `_graph/batch.py` write these structures.

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("unroll") for
// A function is optimized before it is inlined, when `count` is not yet a constant. A loop up to
// `count` would stay a loop, and the arrays that it indexes would stay in memory.
#define UP_TO(i, count, most) UNROLLED (int i = 0; i < (most); i++) if (i < (count))
#if TEAM == 1
#define APART static __attribute__((noinline))  // so that a profile names it
#else
#define APART INLINE
#endif

// Offsets count floats in `scratch` or `vectors`. There is no vector at 0.
typedef struct {
    uint op, type;
    uint of_outputs;  // whether its rows are those that want logits, and not all
    uint source, source_stride;
    uint target, target_stride;
    uint width, height;  // of the matrix; or the length of a row, and the number of KV heads
    uint matrix;         // in units of 64 bytes
    uint first;          // the first token of an embedding, or the first column of a share
    uint gain, bias;     // vectors, for a product
    uint norm;           // that a row goes through on its way to the next product
    uint addend, addend_norm;
    uint query_norm, key_norm, frequencies, angles;
    uint window, period;
    uint slot, slots;  // this layer's first KV head in a page of the cache, and all that it holds
    uint operand, bytes, shorts;  // where the next product's input goes, in each form that it needs
    float scale, cap, epsilon, growth;
} Step;

typedef struct {
    int token, position;
    int pages;  // where its sequence's page numbers begin in the batch
} Row;

// Neighbouring rows of one sequence, which attend together.
typedef struct {
    int first, count;
} Run;

// The header of an array of ints. The `_at` fields are offsets into that array.
typedef struct {
    int rows, outputs, runs;
    int splits;  // 1, or the number of chunks of keys if each is a task of its own
    int rows_at, outputs_at, runs_at, counters_at;
} Batch;

typedef struct {
    global const uchar *matrices;
    global const float *vectors;
    global half *cache;
    global float *scratch;
    global const Batch *batch;
#if TEAM > 1
    local float *shared;
#else
    int threads;
#endif
} Context;

#define STEP const Context *c, global const Step *s
#define BUFFERS                                                                       \
    global const uchar *matrices, global const float *vectors, global half *cache, \
        global float *scratch, global int *batch, global const Step *steps

INLINE global const int *batch_ints(const Context *c, int at) {
    return (global const int *)c->batch + at;
}

INLINE Row batch_row(const Context *c, int row) {
    return ((global const Row *)batch_ints(c, c->batch->rows_at))[row];
}

INLINE int count_rows(STEP) { return s->of_outputs ? c->batch->outputs : c->batch->rows; }

INLINE global float *source_row(STEP, int row) {
    return c->scratch + s->source + (size_t)row * s->source_stride;
}

INLINE global float *target_row(STEP, int row) {
    return c->scratch + s->target + (size_t)row * s->target_stride;
}

// Every vector and every row of scratch begins at a multiple of 16 floats.
INLINE global const float16 *vector_at(const Context *c, uint at) {
    return (global const float16 *)(c->vectors + at);
}
