// After loading: a word with a nibble of scale for each group, then a word for each eight
// weights, with the first four in its low nibbles. A nibble n stands for 2 * n - 15.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    return word(b, 1 + 4 * group + i / 2) >> i % 2 * 4 & EACH_BYTE(15);
}

INLINE vfloat T(block_scale)(Block b) { return fp16_value(b, 0) * 2.0f; }

INLINE vint T(sub_scale)(Block b, int group, int part) {
    return odd_scale(word(b, 0) >> 4 * group & 15u);
}
