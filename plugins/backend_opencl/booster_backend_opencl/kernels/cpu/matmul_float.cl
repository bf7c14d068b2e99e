// The CPU's matmul in floats. Compiled once for each type.

#define FLOAT_ROWS 4  // at a time

// Adds the products of one group of both tiles to the sums of `rows` rows.
INLINE void add_group(const float16 weights[2][32], MatmulTask *task, int first_row, uint group,
                      const int rows) {
    for (int first_tile = 0; first_tile < 2; first_tile += REGISTER_TILES) {
        float16 dots[FLOAT_ROWS][REGISTER_TILES] = {};
        _Pragma("unroll 8") for (int i = 0; i < 32; i++) {
            UNROLL_TO(r, rows, FLOAT_ROWS) {
                float input = task->inputs[first_row + r][32 * group + i];
                UNROLLED_FOR (int n = 0; n < REGISTER_TILES; n++)
                    dots[r][n] += weights[first_tile + n][i] * input;
            }
        }
        UNROLL_TO(r, rows, FLOAT_ROWS)
            UNROLLED_FOR (int n = 0; n < REGISTER_TILES; n++)
                task->sums[first_row + r][first_tile + n] += dots[r][n];
    }
}

void T(multiply)(const Context *c, Matrix matrix, MatmulTask *task) {
    global const uchar *tiles[2] = {T(tile)(c, matrix, task->tiles[0]),
                                    T(tile)(c, matrix, task->tiles[1])};
    for (uint group = 0; group < matrix.width / 32; group++) {
        float16 weights[2][32];
        _Pragma("nounroll") for (int n = 0; n < 2; n++) {
            UNROLLED_FOR (int byte = 0; byte < BLOCK_BYTES / BLOCK_GROUPS; byte += 64)
                PREFETCH(tiles[n] + group * (BLOCK_BYTES / BLOCK_GROUPS) + AHEAD_BYTES + byte);
            T(dequantize)(tiles[n], group, 0, weights[n]);
        }
        int r = 0;
        for (; r + FLOAT_ROWS <= task->rows; r += FLOAT_ROWS)
            add_group(weights, task, r, group, FLOAT_ROWS);
        for (; r < task->rows; r++) add_group(weights, task, r, group, 1);
    }
}
