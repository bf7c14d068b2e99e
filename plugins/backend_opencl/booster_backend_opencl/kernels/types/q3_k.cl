// Eight words whose bit n is the third bit in group n, and sixteen as in Q2_K. Then a 6-bit scale
// for each 16 weights: two words of their low nibbles, and one of their high bits.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    vuint low = word(b, 8 + group / 4 * 8 + i) >> group % 4 * 2 & EACH_BYTE(3);
    return low | move_bit(word(b, i), group, 2);
}

INLINE vfloat T(block_scale)(Block b) { return fp16_value(b, 0); }

INLINE vint T(sub_scale)(Block b, int group, int part) {
    int n = 2 * group + part;
    vuint low = word(b, 24 + n / 4 % 2) >> (n % 4 * 8 + (n < 8 ? 0 : 4)) & 15u;
    vuint high = word(b, 26) >> (n % 4 * 8 + n / 4 * 2) & 3u;
    return as_vint(low | high << 4) - 32;
}
