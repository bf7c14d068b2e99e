// Two words for each group. The bytes of the first each choose a point of eight weights, and the
// second has seven signs for each point and a scale.
INLINE void T(decode)(Block b, int group, Group *g) {
    vuint rest = word(b, 2 * group + 1);
    UNROLLED (int n = 0; n < 4; n++) {
        vuint point = look_up_words(T(grid), unsigned_byte(word(b, 2 * group), n));
        decode_point(T(codes), point | eight_signs(rest >> 7 * n & 127u), g->codes + 2 * n);
    }
    g->scale[0] = half_value(b, 0) * 0.125f * odd_scale(rest >> 28);
    g->offset[0] = 43.0f * g->scale[0];
}
