// As Q5_0, with the smallest weight after the scale.
INLINE void T(decode)(Block b, int group, Group *g) {
    UNROLLED (int i = 0; i < 8; i++) g->codes[i] = nibbles(b, 1, i) | move_bit(word(b, 0), i, 4);
    g->scale[0] = half_value(b, 0);
    g->offset[0] = -half_value(b, 1);
}
