// The CPU's matmul in floats: tiles of weights times a panel of rows. Compiled once for each type.

INLINE void T(add_group)(const float16 *weights, global const float *const *x, uint group,
                         float16 *sums, const int rows) {
    float16 dots[4] = {0.0f, 0.0f, 0.0f, 0.0f};
    UNROLLED_FOR (int i = 0; i < 32; i++) {
        UNROLL_TO(r, rows, 4) dots[r] += weights[i] * (x[r] + 32 * group)[i];
    }
    UNROLL_TO(r, rows, 4) sums[r] += dots[r];
}

CPU_NOINLINE void T(matmul)(OP_PARAMS(Matmul), const MatmulTask *task) {
    global const uchar *start = T(tile)(c, op->matrix, task->tiles_before + task->tile);
    size_t stream_bytes = T(tile)(c, op->matrix, task->tile_step) - T(tile)(c, op->matrix, 0);
    int rows = task->rows;
    Sums sums;
    clear_sums(task, sums);
    for (uint group = 0; group < op->matrix.width / 32; group++) {
        for (int n = 0; n < task->tiles; n++) {
            float16 weights[32];
            PREFETCH_BLOCK(start + n * stream_bytes, group);
            T(dequantize)(start + n * stream_bytes, group, 0, weights);
            int r = 0;
            for (; r + 4 <= rows; r += 4)
                T(add_group)(weights, task->sources + r, group, sums[n] + r, 4);
            for (; r < rows; r++) T(add_group)(weights, task->sources + r, group, sums[n] + r, 1);
        }
    }
    store_result(c, op, task, sums);
}
