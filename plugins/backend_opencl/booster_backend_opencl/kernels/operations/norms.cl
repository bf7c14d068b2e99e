// RMSNorm and LayerNorm of a row, and RMSNorm of each head.

// This work-item's part of the sum of a row's values, and of the sum of their squares.
CPU_NOINLINE float2 partial_norm_sums(OP_PARAMS(Norm), int row) {
    global const float16 *x = row_of(c, op->source, row);
    float16 sums = 0.0f, tiles = 0.0f;
    WORK_GROUP_FOR(i, op->source.width / 16) sums += x[i], tiles += x[i] * x[i];
    return (float2)(sum16(sums), sum16(tiles));
}

CPU_NOINLINE void norm(OP_PARAMS(Norm), int row, float2 sums) {
    const Norm args = *op;
    global const float16 *x = row_of(c, args.source, row);
    global const float16 *weight = vector_of(c, args.weight), *bias = vector_of(c, args.bias);
    global float16 *to = row_of(c, args.target, row);
    float mean = args.subtracts_mean ? sums.x / args.source.width : 0.0f;
    float variance = sums.y / args.source.width - mean * mean;
    float inverse = 1.0f / sqrt((variance < 0.0f ? 0.0f : variance) + args.epsilon);
    PARALLEL_FOR(i, args.source.width / 16) {
        float16 y = (x[i] - mean) * inverse * weight[i];
        to[i] = args.bias ? y + bias[i] : y;
    }
}

CPU_NOINLINE void head_norm(OP_PARAMS(HeadNorm), int row) {
    const HeadNorm args = *op;
    global const float16 *weight = vector_of(c, args.weight);
    int vectors = args.head_size / 16;
    PARALLEL_FOR(head, args.source.width / args.head_size) {
        global const float16 *x = row_of(c, args.source, row) + head * vectors;
        global float16 *to = row_of(c, args.target, row) + head * vectors;
        float16 tiles = 0.0f;
        for (int i = 0; i < vectors; i++) tiles += x[i] * x[i];
        float inverse = 1.0f / sqrt(sum16(tiles) / args.unpadded_size + args.epsilon);
        for (int i = 0; i < vectors; i++) to[i] = x[i] * inverse * weight[i];
    }
}
