// Turns queries and keys by their position. All layers with the same frequencies share the angles.

APART void angles(DOING(Angles), int row) {
    global const Row *token = batch_row(c, row);
    global float *to = floats_of(c, op->target, row);
    bool is_long = token->flag && op->long_frequencies;
    Vector frequencies = is_long ? op->long_frequencies : op->frequencies;
    int pairs = op->target.width / 2;
    SHARE_OUT(i, pairs) {
        float angle = token->position * c->vectors[frequencies + i];
        float gain = c->vectors[op->gains + i];
        to[i] = cos(angle) * gain;
        to[i + pairs] = sin(angle) * gain;
    }
}

APART void rotate_heads(DOING(Rotate), int row) {
    global const float16 *turn = row_of(c, op->angles, row);
    int apart = op->head / 32;
    SHARE_OUT(head, op->source.width / op->head) {
        global const float16 *x = row_of(c, op->source, row) + 2 * apart * head;
        global float16 *to = row_of(c, op->target, row) + 2 * apart * head;
        for (int i = 0, j = apart; i < apart; i++, j++) {
            float16 a = x[i], b = x[j];
            to[i] = a * turn[i] - b * turn[j];
            to[j] = a * turn[j] + b * turn[i];
        }
    }
}
