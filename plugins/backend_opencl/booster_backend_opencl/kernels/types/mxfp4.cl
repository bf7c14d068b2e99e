// A scale, which loading makes a bfloat16, then four words of 4-bit floats.
INLINE void T(decode)(Block b, int group, Group *g) {
    UNROLLED (int i = 0; i < 8; i++) g->codes[i] = look_up_bytes(T(codes), nibbles(b, 0, i));
    g->scale[0] = as_vfloat(half_bits(b, 0) << 16);
    g->offset[0] = 12.0f * g->scale[0];
}
