// Sixteen words of bytes that each choose a point of four weights. Then a word for each group, with
// seven signs for each eight weights and a scale.
INLINE void T(decode)(Block b, int group, Group *g) {
    vuint rest = word(b, 16 + group);
    UNROLLED (int i = 0; i < 8; i++) {
        vuint point = look_up_words(T(grid), unsigned_byte(word(b, 2 * group + i / 4), i % 4));
        vuint signs = eight_signs(rest >> i / 2 * 7 & 127u) >> i % 2 * 4 & EACH_BYTE(8);
        g->codes[i] = look_up_bytes(T(codes), point | signs);
    }
    g->scale[0] = half_value(b, 0) * 0.25f * odd_scale(rest >> 28);
    g->offset[0] = 62.0f * g->scale[0];
}
