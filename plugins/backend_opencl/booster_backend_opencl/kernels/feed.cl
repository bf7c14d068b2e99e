// Prepares a row as the input of the next product: the residual sum, the norm, the rounding.

INLINE float inverse_rms(STEP, global const float16 *x) {
    float16 squares = 0.0f;
    SHARE_OUT(i, s->width / 16) squares += x[i] * x[i];
    return 1.0f / sqrt(team_sum(c, sum16(squares)) / s->width + s->epsilon);
}

static void make_operand(STEP, int row, global const float16 *x) {
    global float16 *operand = (global float16 *)(c->scratch + s->operand + (size_t)row * s->width);
    global const float16 *norm = vector_at(c, s->norm);
    float scale = inverse_rms(c, s, x);
    SHARE_OUT(i, s->width / 16) operand[i] = s->norm ? x[i] * scale * norm[i] : x[i];
#if X86
    round_operand(c, s, row, operand);
#endif
}

static void feed(STEP, int row) {
    int from = s->of_outputs ? batch_ints(c, c->batch->outputs_at)[row] : row;
    global float16 *x = (global float16 *)source_row(c, s, from);
    if (s->addend) {
        global const float16 *y =
            (global const float16 *)(c->scratch + s->addend + (size_t)from * s->source_stride);
        global const float16 *norm = vector_at(c, s->addend_norm);
        float scale = inverse_rms(c, s, y);
        SHARE_OUT(i, s->width / 16) x[i] += s->addend_norm ? y[i] * scale * norm[i] : y[i];
    }
    if (s->feeds) make_operand(c, s, row, x);
}
