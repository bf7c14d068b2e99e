// Each group has a 6-bit scale, whose high bits are in the second 16-bit field and whose low nibble
// is in the first word. Then four words for each group, as in IQ4_NL.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    return look_up_bytes(T(codes), nibbles(b, 1 + 4 * group, i));
}

INLINE Scale T(scale)(Block b, int group, int part) {
    vuint scale = (word(b, 0) >> 4 * group & 15u) | (fp16_bits(b, 1) >> 2 * group & 3u) << 4;
    return CENTERED(fp16_value(b, 0) * to_vfloat(scale - 32u));
}
