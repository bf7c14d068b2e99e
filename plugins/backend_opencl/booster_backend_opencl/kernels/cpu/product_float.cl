// A tile of weights times a band of rows, in floats. Compiled for each type.

INLINE void T(add_group)(const float16 *weights, global const float *x, size_t stride,
                         float16 *sums, const int rows) {
    float16 dots[4] = {0.0f, 0.0f, 0.0f, 0.0f};
    UNROLLED (int i = 0; i < 32; i++) {
        UP_TO(r, rows, 4) dots[r] += weights[i] * x[r * stride + i];
    }
    UP_TO(r, rows, 4) sums[r] += dots[r];
}

APART void T(product)(STEP, Patch patch) {
    size_t width = s->width;
    global const uchar *start = T(tile)(c, s, patch.tile);
    size_t apart = T(tile)(c, s, patch.tile + patch.apart) - start;
    global const float *x = c->scratch + s->operand + patch.row * width;
    Sums sums;
    clear(patch, sums);
    for (uint group = 0; group < width / 32; group++, x += 32) {
        for (int n = 0; n < patch.tiles; n++) {
            float16 weights[32];
            READ_AHEAD(start + n * apart, group);
            T(expand)(start + n * apart, group, 0, weights);
            int r = 0;
            for (; r + 4 <= patch.rows; r += 4)
                T(add_group)(weights, x + r * width, width, sums[n] + r, 4);
            for (; r < patch.rows; r++) T(add_group)(weights, x + r * width, width, sums[n] + r, 1);
        }
    }
    finish(c, s, patch, sums);
}
