// A scale, a word of fifth bits, then four words of nibbles.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    return nibbles(b, 1, i) | move_bit(word(b, 0), i, 4);
}

INLINE Scale T(scale)(Block b, int group, int part) {
    return CENTERED(fp16_value(b, 0));
}
