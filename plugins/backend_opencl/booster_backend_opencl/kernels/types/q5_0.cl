// A word of fifth bits, then four words as in Q4_0. Loading moves the fifth bit of weight
// 4 * i + j to bit i of byte j.
INLINE void T(decode)(Block b, int group, Group *g) {
    vuint fifth = word(b, 0);
    UNROLLED (int i = 0; i < 8; i++) {
        vuint high = i < 4 ? fifth << (4 - i) : fifth >> (i - 4);
        g->codes[i] = (word(b, 1 + i % 4) >> i / 4 * 4 & EACH_BYTE(15)) | (high & EACH_BYTE(16));
    }
    g->scale[0] = half_value(b, 0);
    g->offset[0] = 16.0f * g->scale[0];
}
