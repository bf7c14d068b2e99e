// As Q4_0, with the smallest weight after the scale.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    return nibbles(b, 0, i);
}

INLINE Scale T(scale)(Block b, int group, int part) {
    return (Scale){fp16_value(b, 0), -fp16_value(b, 1)};
}
