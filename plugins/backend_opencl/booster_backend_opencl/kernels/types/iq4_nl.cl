// As Q4_0, but a nibble chooses one of 16 unevenly spaced values.
INLINE void T(decode)(Block b, int group, Group *g) {
    UNROLLED (int i = 0; i < 8; i++) g->codes[i] = look_up_bytes(T(codes), nibbles(b, 0, i));
    g->scale[0] = half_value(b, 0);
    g->offset[0] = 127.0f * g->scale[0];
}
