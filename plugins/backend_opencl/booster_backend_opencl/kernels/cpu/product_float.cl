// A tile of weights times a band of rows, in floats. Compiled for each type.

INLINE void T(add_group)(const float16 *weights, global const float *x, size_t stride,
                         float16 *sums, const int rows) {
    float16 dots[4] = {0.0f, 0.0f, 0.0f, 0.0f};
    UNROLLED (int i = 0; i < 32; i++) {
        UNROLLED (int r = 0; r < rows; r++) dots[r] += weights[i] * x[r * stride + i];
    }
    UNROLLED (int r = 0; r < rows; r++) sums[r] += dots[r];
}

static void T(product)(STEP, int tile, int first, int rows) {
    size_t width = s->width;
    global const uchar *packed = T(tile)(c, s, tile);
    global const float *x = c->scratch + s->operand + first * width;
    float16 weights[32], sums[BAND];
    for (int r = 0; r < rows; r++) sums[r] = 0.0f;
    for (uint group = 0; group < width / 32; group++, x += 32) {
        read_ahead(packed, group, BLOCK_BYTES / BLOCK_GROUPS);
        T(expand)(packed, group, 0, weights);
        int r = 0;
        for (; r + 4 <= rows; r += 4) T(add_group)(weights, x + r * width, width, sums + r, 4);
        for (; r < rows; r++) T(add_group)(weights, x + r * width, width, sums + r, 1);
    }
    for (int r = 0; r < rows; r++) finish(c, s, tile, first + r, sums[r]);
}
