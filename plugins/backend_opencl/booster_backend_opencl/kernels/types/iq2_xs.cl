// Sixteen words, in each half of which nine bits choose a point of eight weights and seven are its
// signs. Then two words with a nibble of scale for each 16 weights.
INLINE void T(decode)(Block b, int group, Group *g) {
    UNROLLED (int n = 0; n < 4; n++) {
        vuint both = word(b, 2 * group + n / 2) >> n % 2 * 16;
        vuint point = look_up_words(T(grid), both & 511u);
        decode_point(T(codes), point | eight_signs(both >> 9 & 127u), g->codes + 2 * n);
    }
    UNROLLED (int part = 0; part < 2; part++) {
        vuint scale = word(b, 16 + group / 4) >> (group % 4 * 8 + part * 4) & 15u;
        g->scale[part] = half_value(b, 0) * 0.125f * odd_scale(scale);
        g->offset[part] = 43.0f * g->scale[part];
    }
}
