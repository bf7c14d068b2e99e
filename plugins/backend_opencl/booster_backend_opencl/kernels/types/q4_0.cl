// A scale, then four words of nibbles.
INLINE void T(decode)(Block b, int group, Group *g) {
    UNROLLED (int i = 0; i < 8; i++) g->codes[i] = nibbles(b, 0, i);
    g->scale[0] = half_value(b, 0);
    g->offset[0] = 8.0f * g->scale[0];
}
