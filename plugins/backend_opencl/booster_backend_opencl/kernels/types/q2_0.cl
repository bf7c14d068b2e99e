// A word for each 16 weights. Loading moves the two bits of weight 4 * i + j to pair i of byte j.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    return word(b, 2 * group + i / 4) >> i % 4 * 2 & EACH_BYTE(3);
}

INLINE Scale T(scale)(Block b, int group, int part) {
    return CENTERED(fp16_value(b, 0));
}
