// Four words, whose low nibbles come first.
INLINE void T(decode)(Block b, int group, Group *g) {
    UNROLLED (int i = 0; i < 8; i++) g->codes[i] = word(b, i % 4) >> i / 4 * 4 & EACH_BYTE(15);
    g->scale[0] = half_value(b, 0);
    g->offset[0] = 8.0f * g->scale[0];
}
