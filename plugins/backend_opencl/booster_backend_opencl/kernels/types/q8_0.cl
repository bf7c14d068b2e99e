// Eight words of signed bytes.
INLINE void T(decode)(Block b, int group, Group *g) {
    UNROLLED (int i = 0; i < 8; i++) g->codes[i] = word(b, i);
    g->scale[0] = half_value(b, 0);
    g->offset[0] = 0.0f;
}
