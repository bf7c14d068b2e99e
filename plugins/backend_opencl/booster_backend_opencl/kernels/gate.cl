// The gate of the feed-forward network. A row holds `height` gates, then as many values.

APART void gate(STEP, int row) {
    global const float16 *gates = (global const float16 *)source_row(c, s, row);
    global const float16 *values = gates + s->height / 16;
    global float16 *hidden = (global float16 *)target_row(c, s, row);
    SHARE_OUT(i, s->height / 16) {
        // Both are x * sigmoid(y): SiLU, and GELU in its tanh form.
        float16 x = gates[i];
        float16 y = s->type == GELU ? x * (1.5957691216f + 0.0713548163f * x * x) : x;
        hidden[s->first / 16 + i] = x / (1.0f + exp16(-y)) * values[i];
    }
    make_operand(c, s, row, hidden);
}
