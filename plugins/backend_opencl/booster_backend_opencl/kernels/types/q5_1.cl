// As Q5_0, with the smallest weight after the scale.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    return nibbles(b, 1, i) | move_bit(word(b, 0), i, 4);
}

INLINE Scale T(scale)(Block b, int group, int part) {
    return (Scale){fp16_value(b, 0), -fp16_value(b, 1)};
}
