// Sixteen words of bytes that each choose a point of four weights, and two words of their ninth
// bits. Then a word of signs for each group, which loading orders as in Q1_0, and a word of scales.
INLINE void T(decode)(Block b, int group, Group *g) {
    vuint ninth = word(b, 16 + group / 4) >> group % 4 * 8;
    UNROLLED (int i = 0; i < 8; i++) {
        vuint index = unsigned_byte(word(b, 2 * group + i / 4), i % 4) | (ninth >> i & 1u) << 8;
        vuint signs = move_bit(word(b, 18 + group), i, 3);
        g->codes[i] = look_up_bytes(T(codes), look_up_words(T(grid), index) | signs);
    }
    g->scale[0] = half_value(b, 0) * odd_scale(word(b, 26) >> 4 * group & 15u);
    g->offset[0] = 15.0f * g->scale[0];
}
