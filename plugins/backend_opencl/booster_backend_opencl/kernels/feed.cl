// Prepares a row as the input of the next product: the residual sum, the norm, the rounding.

// All members wait in it whether or not it is `wanted`: PoCL miscompiles a barrier under a branch.
INLINE float inverse_rms(STEP, global const float16 *x, bool wanted) {
    float16 squares = 0.0f;
    SHARE_OUT(i, wanted ? s->width / 16 : 0) squares += x[i] * x[i];
    return 1.0f / sqrt(team_sum(c, sum16(squares)) / s->width + s->epsilon);
}

APART void make_operand(STEP, int row, global const float16 *x) {
    global float16 *operand = (global float16 *)(c->scratch + s->operand + (size_t)row * s->width);
    global const float16 *norm = vector_at(c, s->norm);
    float scale = inverse_rms(c, s, x, s->norm);
    SHARE_OUT(i, s->operand ? s->width / 16 : 0)
        operand[i] = s->norm ? x[i] * scale * norm[i] : x[i];
#if X86
    if (s->bytes || s->shorts) round_operand(c, s, row, operand);
#endif
}

APART void feed(STEP, int row) {
    int from = s->of_outputs ? batch_ints(c, c->batch->outputs_at)[row] : row;
    global float16 *x = (global float16 *)source_row(c, s, from);
    global const float16 *y =
        (global float16 *)(c->scratch + s->addend + (size_t)from * s->source_stride);
    global const float16 *norm = vector_at(c, s->addend_norm);
    float scale = inverse_rms(c, s, y, s->addend_norm);
    SHARE_OUT(i, s->addend ? s->width / 16 : 0)
        x[i] += s->addend_norm ? y[i] * scale * norm[i] : y[i];
    make_operand(c, s, row, x);
}
