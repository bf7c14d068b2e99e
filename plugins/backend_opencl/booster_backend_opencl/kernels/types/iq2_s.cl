// Eight words of bytes that each choose a point of eight weights, and eight words of signs, which
// loading orders as in Q1_0. Then two words with two more bits of each choice, and two of scales.
INLINE void T(decode)(Block b, int group, Group *g) {
    vuint high = word(b, 16 + group / 4) >> group % 4 * 8, signs = word(b, 8 + group);
    UNROLLED (int n = 0; n < 4; n++) {
        vuint index = unsigned_byte(word(b, group), n) | (high >> 2 * n & 3u) << 8;
        vuint minus = move_bit(signs, 2 * n, 3) | move_bit(signs, 2 * n + 1, 7);
        decode_point(T(codes), look_up_words(T(grid), index) | minus, g->codes + 2 * n);
    }
    UNROLLED (int part = 0; part < 2; part++) {
        vuint scale = word(b, 18 + group / 4) >> (group % 4 * 8 + part * 4) & 15u;
        g->scale[part] = half_value(b, 0) * 0.125f * odd_scale(scale);
        g->offset[part] = 43.0f * g->scale[part];
    }
}
