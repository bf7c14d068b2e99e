// The operations that go through a span's tokens in order, and keep a state for its sequence.
// A task is one span and some of the columns.

#define CONVOLVED_COLUMNS (16 * (TEAM > 16 ? TEAM : 16))
#define RECURRENT_COLUMNS (TEAM * LANES)

INLINE int tasks_per_span(Value target, int columns) {
    return (target.width + columns - 1) / columns;
}

APART void convolve(DOING(Convolve), int task) {
    const Convolve own = *op;
    int tasks = tasks_per_span(own.target, CONVOLVED_COLUMNS), kept = own.taps - 1;
    Span span = batch_span(c, task / tasks);
    int vectors = own.target.width / 16, first = task % tasks * (CONVOLVED_COLUMNS / 16);
    int count = min(vectors - first, CONVOLVED_COLUMNS / 16);
    global float16 *state = (global float16 *)page_of(c, own.state, span.sequence) + first;
    if (!span.start)
        for (int n = 0; n < kept; n++) SHARE_OUT(i, count) state[n * vectors + i] = 0.0f;
    // The inputs before the span's first token are in the state.
#define INPUT(token)                                   \
    ((token) < 0 ? state + (kept + (token)) * vectors \
                 : row_of(c, own.source, row_in_span(span, token)) + first)
    for (int token = 0; token < span.count; token++) {
        global float16 *to = row_of(c, own.target, row_in_span(span, token)) + first;
        for (int tap = 0; tap <= kept; tap++) {
            global const float16 *x = INPUT(token - kept + tap);
            global const float16 *weight = vector_of(c, own.kernel_rows) + tap * vectors + first;
            SHARE_OUT(i, count) to[i] = x[i] * weight[i] + (tap ? to[i] : (float16)0.0f);
        }
    }
    for (int n = 0; n < kept; n++) {
        global const float16 *x = INPUT(span.count - kept + n);
        SHARE_OUT(i, count) state[n * vectors + i] = x[i];
    }
#undef INPUT
}

// The columns of a head's matrix do not affect each other, and each 16 of them lie together. They
// stay in the nearest cache while a whole span passes, with one sweep for each token: it updates
// them, reads them with the query, and reads them with the next token's key.
APART void delta_rule(DOING(DeltaRule), int task) {
    const DeltaRule own = *op;
    int tasks = tasks_per_span(own.target, RECURRENT_COLUMNS), size = own.head;
    Span span = batch_span(c, task / tasks);
    int column = task % tasks * RECURRENT_COLUMNS + MEMBER;
    if (column >= own.target.width) return;
    int head = column / size, key_at = head * size % own.keys.width;
    global float *state = (global float *)page_of(c, own.state, span.sequence);
    state += column / 16 * 16 * size + column % 16;
#define CELL(i) (*(global vfloat *)(state + 16 * (i)))
    if (!span.start)
        for (int i = 0; i < size; i++) CELL(i) = 0.0f;

    global const float *key = floats_of(c, own.keys, row_in_span(span, 0)) + key_at;
    vfloat recalled = 0.0f;
    for (int i = 0; i < size; i++) recalled += CELL(i) * key[i];
    for (int token = 0; token < span.count; token++) {
        int row = row_in_span(span, token);
        int next = row_in_span(span, min(token + 1, span.count - 1));
        global const float *query = floats_of(c, own.queries, row) + key_at;
        global const float *next_key = floats_of(c, own.keys, next) + key_at;
        float decay = floats_of(c, own.decays, row)[head];
        float rate = floats_of(c, own.rates, row)[head];
        vfloat value = *(global const vfloat *)(floats_of(c, own.values, row) + column);
        vfloat change = (value - recalled * decay) * rate, output = 0.0f;
        PREFETCH(floats_of(c, own.values, next + 1) + column);
        PREFETCH(floats_of(c, own.target, next + 1) + column);
        recalled = 0.0f;
        for (int line = 0; line < size; line += 16) {
            PREFETCH(query + 2 * own.queries.stride + line);
            PREFETCH(next_key + 2 * own.keys.stride + line);
            UNROLLED (int i = line; i < line + 16; i++) {
                vfloat cell = CELL(i) = CELL(i) * decay + change * key[i];
                output += cell * query[i];
                recalled += cell * next_key[i];
            }
        }
        *(global vfloat *)(floats_of(c, own.target, row) + column) = output;
        key = next_key;
    }
#undef CELL
}
