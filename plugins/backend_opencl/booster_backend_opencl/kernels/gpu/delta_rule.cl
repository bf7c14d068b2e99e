// The gated delta rule, compiled for one HEAD_SIZE. The columns of a head's state are independent.
// Each is cut into SLICES parts, and a work-item keeps one part in registers for a whole span. The
// state and its log have the same layout in memory as on a CPU.

#define COLUMNS 32
#define SLICES (WORK_GROUP_SIZE / COLUMNS)
#define OWN_ROWS (HEAD_SIZE / SLICES)
#define STAGED_TOKENS (HEAD_SIZE > 128 ? 4 : 8)

typedef struct {
    float keys[STAGED_TOKENS][HEAD_SIZE], queries[STAGED_TOKENS][HEAD_SIZE];
    float values[STAGED_TOKENS][COLUMNS];
    float predictions[2][SLICES][COLUMNS];  // tokens alternate between the two, to save a barrier
    float outputs[STAGED_TOKENS][SLICES][COLUMNS];
    float decays[STAGED_TOKENS], betas[STAGED_TOKENS];
} Shared;

GPU_KERNEL delta_rule(BUFFERS, int op_index) {
    KERNEL_PROLOGUE(sizeof(Shared) / 4);
    local Shared *s = (local Shared *)shared;
    const DeltaRule op = *(global const DeltaRule *)(operations + op_index);
    const Span span = batch_span(c, get_group_id(1));
    const int lane = LOCAL_ID % COLUMNS, slice = LOCAL_ID / COLUMNS, first_row = slice * OWN_ROWS;
    const int first_column = get_group_id(0) * COLUMNS, column = first_column + lane;
    const int head = column / HEAD_SIZE, key_offset = head * HEAD_SIZE % op.keys.width;
    global float *stored = (global float *)page_of(c, op.state, span.sequence);
    global float *entries = stored + op.target.width * HEAD_SIZE;
    stored += column / 16 * 16 * HEAD_SIZE + column % 16 + 16 * first_row;
    float state[OWN_ROWS];
    UNROLLED_FOR (int i = 0; i < OWN_ROWS; i++) state[i] = span.start ? stored[16 * i] : 0.0f;

    const int deltas_at = op.keys.width, decays_at = deltas_at + op.target.width;
#define LOG_ENTRY(half_index, n) \
    (entries + (2 * (n) + (half_index)) * (decays_at + op.decays.width))
    for (int n = 0; n < span.replayed; n++) {
        global const float *entry = LOG_ENTRY(span.log_half, n);
        global const float *key = entry + key_offset + first_row;
        float delta = entry[deltas_at + column], decay = entry[decays_at + head];
        UNROLLED_FOR (int i = 0; i < OWN_ROWS; i++) state[i] = state[i] * decay + delta * key[i];
    }

    // The state is stored before the first tentative token. A span of no tokens stores it there
    // too, as the loops run once for it, on numbers that go nowhere.
    const int certain = span.count - span.tentative;
    int first = 0;
    do {
        int count = min(span.count - first, STAGED_TOKENS);
#define INPUT(value, token) floats_of(c, value, row_in_span(span, first + (token)))
        PARALLEL_FOR(i, count * HEAD_SIZE) {
            int token = i / HEAD_SIZE, at = i % HEAD_SIZE;
            s->keys[token][at] = INPUT(op.keys, token)[key_offset + at];
            s->queries[token][at] = INPUT(op.queries, token)[key_offset + at];
        }
        PARALLEL_FOR(i, count * COLUMNS)
            s->values[i / COLUMNS][lane] = INPUT(op.values, i / COLUMNS)[column];
        PARALLEL_FOR(token, count) {
            s->decays[token] = INPUT(op.decays, token)[head];
            s->betas[token] = INPUT(op.betas, token)[head];
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        int token = 0;
        do {
            local const float *key = s->keys[token] + first_row;
            local const float *query = s->queries[token] + first_row;
            float part = 0.0f, predicted = 0.0f, output = 0.0f, decay = s->decays[token];
            UNROLLED_FOR (int i = 0; i < OWN_ROWS; i++) part += state[i] * key[i];
            s->predictions[token % 2][slice][lane] = part;
            barrier(CLK_LOCAL_MEM_FENCE);
            UNROLLED_FOR (int n = 0; n < SLICES; n++)
                predicted += s->predictions[token % 2][n][lane];
            float delta = (s->values[token][lane] - predicted * decay) * s->betas[token];
            const int logged = first + token - certain;
            if (logged == 0)
                UNROLLED_FOR (int i = 0; i < OWN_ROWS; i++) stored[16 * i] = state[i];
            if (logged >= 0 && logged < span.tentative && slice == 0) {
                global float *entry = LOG_ENTRY(1 - span.log_half, logged);
                if (column < deltas_at) entry[column] = s->keys[token][column % HEAD_SIZE];
                entry[deltas_at + column] = delta;
                if (column % HEAD_SIZE == 0) entry[decays_at + head] = decay;
            }
            UNROLLED_FOR (int i = 0; i < OWN_ROWS; i++) {
                state[i] = state[i] * decay + delta * key[i];
                output += state[i] * query[i];
            }
            s->outputs[token][slice][lane] = output;
        } while (++token < count);
        barrier(CLK_LOCAL_MEM_FENCE);

        PARALLEL_FOR(i, count * COLUMNS) {
            float output = 0.0f;
            UNROLLED_FOR (int n = 0; n < SLICES; n++) output += s->outputs[i / COLUMNS][n][lane];
            INPUT(op.target, i / COLUMNS)[column] = output;
        }
        first += STAGED_TOKENS;
    } while (first < span.count);
    if (span.count && !span.tentative)
        UNROLLED_FOR (int i = 0; i < OWN_ROWS; i++) stored[16 * i] = state[i];
}
