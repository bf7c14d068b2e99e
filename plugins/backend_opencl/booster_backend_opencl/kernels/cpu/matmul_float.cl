// A tile of weights times a band of rows, in floats. Compiled for each type.

INLINE void T(add_group)(const float16 *weights, global const float *const *x, uint group,
                         float16 *sums, const int rows) {
    float16 dots[4] = {0.0f, 0.0f, 0.0f, 0.0f};
    UNROLLED (int i = 0; i < 32; i++) {
        UP_TO(r, rows, 4) dots[r] += weights[i] * (x[r] + 32 * group)[i];
    }
    UP_TO(r, rows, 4) sums[r] += dots[r];
}

APART void T(matmul)(DOING(Matmul), const Patch *patch) {
    global const uchar *start = T(tile)(c, op->matrix, patch->tiles_before + patch->tile);
    size_t apart = T(tile)(c, op->matrix, patch->apart) - T(tile)(c, op->matrix, 0);
    int rows = patch->rows;
    Sums sums;
    clear(patch, sums);
    for (uint group = 0; group < op->matrix.width / 32; group++) {
        for (int n = 0; n < patch->tiles; n++) {
            float16 weights[32];
            READ_AHEAD(start + n * apart, group);
            T(expand)(start + n * apart, group, 0, weights);
            int r = 0;
            for (; r + 4 <= rows; r += 4)
                T(add_group)(weights, patch->sources + r, group, sums[n] + r, 4);
            for (; r < rows; r++) T(add_group)(weights, patch->sources + r, group, sums[n] + r, 1);
        }
    }
    finish(c, op, patch, sums);
}
