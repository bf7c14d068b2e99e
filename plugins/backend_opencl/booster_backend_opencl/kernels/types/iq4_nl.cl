// As Q4_0, but a nibble chooses one of 16 unevenly spaced values.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    return look_up_bytes(T(codes), nibbles(b, 0, i));
}

INLINE Scale T(scale)(Block b, int group, int part) {
    return CENTERED(fp16_value(b, 0));
}
