// RoPE rotates queries and keys by position. Layers with the same frequencies share the angles.

CPU_NOINLINE void rope_angles(OP_PARAMS(RopeAngles), int row) {
    global const Row *token = batch_row(c, row);
    global float *to = floats_of(c, op->target, row);
    bool is_long = token->flag && op->long_frequencies;
    Vector frequencies = is_long ? op->long_frequencies : op->frequencies;
    int pairs = op->target.width / 2;
    PARALLEL_FOR(i, pairs) {
        float angle = token->position * c->vectors[frequencies + i];
        float gain = c->vectors[op->gains + i];
        to[i] = cos(angle) * gain;
        to[i + pairs] = sin(angle) * gain;
    }
}

CPU_NOINLINE void rope(OP_PARAMS(Rope), int row) {
    global const float16 *cos_sin = row_of(c, op->angles, row);
    int half_head = op->head_size / 32;
    PARALLEL_FOR(head, op->source.width / op->head_size) {
        global const float16 *x = row_of(c, op->source, row) + 2 * half_head * head;
        global float16 *to = row_of(c, op->target, row) + 2 * half_head * head;
        for (int i = 0, j = half_head; i < half_head; i++, j++) {
            float16 a = x[i], b = x[j];
            to[i] = a * cos_sin[i] - b * cos_sin[j];
            to[j] = a * cos_sin[j] + b * cos_sin[i];
        }
    }
}
