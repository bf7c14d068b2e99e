// 32 words of nibbles, 16 of the two high bits, and 4 with a signed scale for each 16 weights.
// Each half of the first two parts serves four groups.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    int side = group / 4, n = group % 4;
    vuint low = word(b, side * 16 + n % 2 * 8 + i) >> n / 2 * 4 & EACH_BYTE(15);
    return low | (word(b, 32 + side * 8 + i) >> 2 * n & EACH_BYTE(3)) << 4;
}

INLINE vfloat T(block_scale)(Block b) { return fp16_value(b, 0); }

INLINE vint T(sub_scale)(Block b, int group, int part) {
    return signed_byte(word(b, 48 + group / 2), group % 2 * 2 + part);
}
