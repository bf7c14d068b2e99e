// RMSNorm and LayerNorm of a row, and RMSNorm of each head.

// This member's part of the sum of a row's values, and of the sum of their squares.
APART float2 own_sums(DOING(Norm), int row) {
    global const float16 *x = row_of(c, op->source, row);
    float16 sums = 0.0f, squares = 0.0f;
    SHARE_OUT(i, op->source.width / 16) sums += x[i], squares += x[i] * x[i];
    return (float2)(sum16(sums), sum16(squares));
}

APART void norm(DOING(Norm), int row, float2 sums) {
    const Norm own = *op;
    global const float16 *x = row_of(c, own.source, row);
    global const float16 *weight = vector_of(c, own.weight), *bias = vector_of(c, own.bias);
    global float16 *to = row_of(c, own.target, row);
    float mean = own.centers ? sums.x / own.source.width : 0.0f;
    float variance = sums.y / own.source.width - mean * mean;
    float inverse = 1.0f / sqrt((variance < 0.0f ? 0.0f : variance) + own.epsilon);
    SHARE_OUT(i, own.source.width / 16) {
        float16 y = (x[i] - mean) * inverse * weight[i];
        to[i] = own.bias ? y + bias[i] : y;
    }
}

APART void head_norm(DOING(HeadNorm), int row) {
    const HeadNorm own = *op;
    global const float16 *weight = vector_of(c, own.weight);
    int vectors = own.head / 16;
    SHARE_OUT(head, own.source.width / own.head) {
        global const float16 *x = row_of(c, own.source, row) + head * vectors;
        global float16 *to = row_of(c, own.target, row) + head * vectors;
        float16 squares = 0.0f;
        for (int i = 0; i < vectors; i++) squares += x[i] * x[i];
        float inverse = 1.0f / sqrt(sum16(squares) / own.values + own.epsilon);
        for (int i = 0; i < vectors; i++) to[i] = x[i] * inverse * weight[i];
    }
}
