// Each group has a 6-bit scale, whose high bits are in the second half and whose low nibble is in
// the first word. Then four words for each group, as in IQ4_NL.
INLINE void T(decode)(Block b, int group, Group *g) {
    UNROLLED (int i = 0; i < 8; i++)
        g->codes[i] = look_up_bytes(T(codes), nibbles(b, 1 + 4 * group, i));
    vuint scale = (word(b, 0) >> 4 * group & 15u) | (half_bits(b, 1) >> 2 * group & 3u) << 4;
    g->scale[0] = half_value(b, 0) * to_vfloat(scale - 32u);
    g->offset[0] = 127.0f * g->scale[0];
}
