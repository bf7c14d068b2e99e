// The operations that go through a span's tokens in order, and keep a state for its sequence.
// A task is one span and some of the columns.

#define CONVOLVED_COLUMNS 256
#define RECURRENT_COLUMNS LANES

INLINE int tasks_per_span(Value target, int columns) {
    return (target.width + columns - 1) / columns;
}

CPU_NOINLINE void convolve(OP_PARAMS(Convolve), int task) {
    const Convolve args = *op;
    int tasks = tasks_per_span(args.target, CONVOLVED_COLUMNS), kept = args.taps - 1;
    Span span = batch_span(c, task / tasks);
    int vectors = args.target.width / 16, first = task % tasks * (CONVOLVED_COLUMNS / 16);
    int count = min(vectors - first, CONVOLVED_COLUMNS / 16);
    global float16 *state = (global float16 *)page_of(c, args.state, span.sequence) + first;
    if (!span.start)
        for (int n = 0; n < kept; n++)
            for (int i = 0; i < count; i++) state[n * vectors + i] = 0.0f;
    // The inputs before the span's first token are in the state.
#define INPUT(token)                                  \
    ((token) < 0 ? state + (kept + (token)) * vectors \
                 : row_of(c, args.source, row_in_span(span, token)) + first)
    for (int token = 0; token < span.count; token++) {
        global float16 *to = row_of(c, args.target, row_in_span(span, token)) + first;
        for (int tap = 0; tap <= kept; tap++) {
            global const float16 *x = INPUT(token - kept + tap);
            global const float16 *weight = vector_of(c, args.tap_weights) + tap * vectors + first;
            for (int i = 0; i < count; i++)
                to[i] = x[i] * weight[i] + (tap ? to[i] : (float16)0.0f);
        }
    }
    for (int n = 0; n < kept; n++) {
        global const float16 *x = INPUT(span.count - kept + n);
        for (int i = 0; i < count; i++) state[n * vectors + i] = x[i];
    }
#undef INPUT
}

// The columns of a head's state matrix are independent, and each 16 of them lie together. They stay
// in the L1 cache for a whole span. Each token takes one sweep over them, which updates them,
// multiplies them by the query, and multiplies them by the next token's key.
CPU_NOINLINE void delta_rule(OP_PARAMS(DeltaRule), int task) {
    const DeltaRule args = *op;
    int tasks = tasks_per_span(args.target, RECURRENT_COLUMNS), head_size = args.head_size;
    Span span = batch_span(c, task / tasks);
    int column = task % tasks * RECURRENT_COLUMNS;
    int head = column / head_size, key_offset = head * head_size % args.keys.width;
    global float *state = (global float *)page_of(c, args.state, span.sequence);
    state += column / 16 * 16 * head_size;
#define STATE(i) (*(global vfloat *)(state + 16 * (i)))
    if (!span.start)
        for (int i = 0; i < head_size; i++) STATE(i) = 0.0f;

    global const float *key = floats_of(c, args.keys, row_in_span(span, 0)) + key_offset;
    vfloat predicted = 0.0f;
    for (int i = 0; i < head_size; i++) predicted += STATE(i) * key[i];
    for (int token = 0; token < span.count; token++) {
        int row = row_in_span(span, token);
        int next = row_in_span(span, min(token + 1, span.count - 1));
        global const float *query = floats_of(c, args.queries, row) + key_offset;
        global const float *next_key = floats_of(c, args.keys, next) + key_offset;
        float decay = floats_of(c, args.decays, row)[head];
        float beta = floats_of(c, args.betas, row)[head];
        vfloat value = *(global const vfloat *)(floats_of(c, args.values, row) + column);
        vfloat delta = (value - predicted * decay) * beta, output = 0.0f;
        PREFETCH(floats_of(c, args.values, next + 1) + column);
        PREFETCH(floats_of(c, args.target, next + 1) + column);
        predicted = 0.0f;
        for (int line = 0; line < head_size; line += 16) {
            PREFETCH(query + 2 * args.queries.stride + line);
            PREFETCH(next_key + 2 * args.keys.stride + line);
            UNROLLED_FOR (int i = line; i < line + 16; i++) {
                vfloat updated = STATE(i) = STATE(i) * decay + delta * key[i];
                output += updated * query[i];
                predicted += updated * next_key[i];
            }
        }
        *(global vfloat *)(floats_of(c, args.target, row) + column) = output;
        key = next_key;
    }
#undef STATE
}
