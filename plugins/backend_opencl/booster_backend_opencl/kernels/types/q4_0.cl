// A scale, then four words of nibbles.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    return nibbles(b, 0, i);
}

INLINE Scale T(scale)(Block b, int group, int part) {
    return CENTERED(fp16_value(b, 0));
}
