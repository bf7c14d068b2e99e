// After loading: a word with a nibble of scale for each group, then a word for each eight
// weights, with the first four in its low nibbles. A nibble n stands for 2 * n - 15.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    return word(b, 1 + 4 * group + i / 2) >> i % 2 * 4 & EACH_BYTE(15);
}

INLINE Scale T(scale)(Block b, int group, int part) {
    return centered(fp16_value(b, 0) * 2.0f * odd_scale(word(b, 0) >> 4 * group & 15u), 7.5f);
}
