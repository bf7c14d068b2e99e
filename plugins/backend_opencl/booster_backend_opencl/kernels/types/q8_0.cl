// Eight words of signed bytes.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    return word(b, i);
}

INLINE Scale T(scale)(Block b, int group, int part) {
    return (Scale){fp16_value(b, 0), (vfloat)0.0f};
}
