// The operations that go through a span's tokens in order, and keep a state for its sequence.
// A task is one span and some of the columns. `_rollback.py` describes the log after each state.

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
    // The inputs before the span's first token are in the state, and in the log that continues it.
#define INPUT(token)                                                  \
    ((token) < 0 ? state + (kept + span.replayed + (token)) * vectors \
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
    int stored = kept + span.tentative;
    for (int n = 0; n < stored; n++) {
        global const float16 *x = INPUT(span.count - stored + n);
        for (int i = 0; i < count; i++) state[n * vectors + i] = x[i];
    }
#undef INPUT
}

// One task of the delta rule: RECURRENT_COLUMNS columns of one head's state matrix.
typedef struct {
    Span span;
    int column, head, key_offset;
    global float *state, *log;
} DeltaTask;

#define STATE(i) (*(global vfloat *)(task->state + 16 * (i)))

// A token gives the same bits whether it is run or replayed, as both use this one expression.
INLINE vfloat update_state(vfloat state, float decay, vfloat delta, float key) {
    return state * decay + delta * key;
}

// A token's entry in the log has its keys, then its deltas, and then its decays.
INLINE global float *log_entry(const DeltaRule *args, const DeltaTask *task, int half_index,
                               int n) {
    int floats = args->keys.width + args->target.width + args->decays.width;
    return task->log + (2 * n + half_index) * floats;
}

INLINE void replay_log(const DeltaRule *args, const DeltaTask *task) {
    for (int n = 0; n < task->span.replayed; n++) {
        global const float *keys = log_entry(args, task, task->span.log_half, n);
        global const float *deltas = keys + args->keys.width;
        vfloat delta = *(global const vfloat *)(deltas + task->column);
        float decay = deltas[args->target.width + task->head];
        for (int i = 0; i < args->head_size; i++)
            STATE(i) = update_state(STATE(i), decay, delta, keys[task->key_offset + i]);
    }
}

// Tasks share keys and decays, and each writes only the part that lies in its own columns.
INLINE void write_log(const DeltaRule *args, const DeltaTask *task, int n,
                      global const float *row_keys, vfloat delta, float decay) {
    global float *keys = log_entry(args, task, 1 - task->span.log_half, n);
    global float *deltas = keys + args->keys.width;
    int column = task->column;
    if (column < args->keys.width)
        *(global vfloat *)(keys + column) = *(global const vfloat *)(row_keys + column);
    *(global vfloat *)(deltas + column) = delta;
    if (column % args->head_size == 0) deltas[args->target.width + task->head] = decay;
}

// Each token takes one sweep over the columns, which updates them, multiplies them by the query,
// and multiplies them by the next token's key. Tentative tokens update a copy, and are logged.
INLINE void run_delta_tokens(const Context *c, const DeltaRule *args, const DeltaTask *task,
                             int first, int end, const bool are_tentative) {
    if (first == end) return;
    const Span span = task->span;
    const int head_size = args->head_size, column = task->column, key_offset = task->key_offset;
    vfloat copy[MAX_HEAD_SIZE];
    global const float *key = floats_of(c, args->keys, row_in_span(span, first)) + key_offset;
    vfloat predicted = 0.0f;
    for (int i = 0; i < head_size; i++) {
        if (are_tentative) copy[i] = STATE(i);
        predicted += STATE(i) * key[i];
    }
    for (int token = first; token < end; token++) {
        int row = row_in_span(span, token);
        int next = row_in_span(span, min(token + 1, end - 1));
        global const float *query = floats_of(c, args->queries, row) + key_offset;
        global const float *next_key = floats_of(c, args->keys, next) + key_offset;
        float decay = floats_of(c, args->decays, row)[task->head];
        float beta = floats_of(c, args->betas, row)[task->head];
        vfloat value = *(global const vfloat *)(floats_of(c, args->values, row) + column);
        vfloat delta = (value - predicted * decay) * beta, output = 0.0f;
        if (are_tentative) write_log(args, task, token - first, key - key_offset, delta, decay);
        PREFETCH(floats_of(c, args->values, next + 1) + column);
        PREFETCH(floats_of(c, args->target, next + 1) + column);
        predicted = 0.0f;
        for (int line = 0; line < head_size; line += 16) {
            PREFETCH(query + 2 * args->queries.stride + line);
            PREFETCH(next_key + 2 * args->keys.stride + line);
            UNROLLED_FOR (int i = line; i < line + 16; i++) {
                vfloat old = are_tentative ? copy[i] : STATE(i);
                vfloat updated = update_state(old, decay, delta, key[i]);
                if (are_tentative) copy[i] = updated;
                else STATE(i) = updated;
                output += updated * query[i];
                predicted += updated * next_key[i];
            }
        }
        *(global vfloat *)(floats_of(c, args->target, row) + column) = output;
        key = next_key;
    }
}

// The columns of a head's state matrix are independent, and each 16 of them lie together. They stay
// in the L1 cache for a whole span.
CPU_NOINLINE void delta_rule(OP_PARAMS(DeltaRule), int task_index) {
    const DeltaRule args = *op;
    int tasks = tasks_per_span(args.target, RECURRENT_COLUMNS), head_size = args.head_size;
    Span span = batch_span(c, task_index / tasks);
    int column = task_index % tasks * RECURRENT_COLUMNS, head = column / head_size;
    global float *page = (global float *)page_of(c, args.state, span.sequence);
    const DeltaTask own = {span, column, head, head * head_size % args.keys.width,
                           page + column / 16 * 16 * head_size,
                           page + args.target.width * head_size};
    const DeltaTask *task = &own;
    if (!span.start)
        for (int i = 0; i < head_size; i++) STATE(i) = 0.0f;
    replay_log(&args, task);
    int certain = span.count - span.tentative;
    run_delta_tokens(c, &args, task, 0, certain, false);
    run_delta_tokens(c, &args, task, certain, span.count, true);
}

#undef STATE
