// Three words of scales, then eight for each two groups, of which the first has the low nibbles.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    return word(b, 3 + group / 2 * 8 + i) >> group % 2 * 4 & EACH_BYTE(15);
}

INLINE vfloat T(block_scale)(Block b) { return fp16_value(b, 0); }

INLINE vint T(sub_scale)(Block b, int group, int part) {
    return k_sub_scale(b, group, 0);
}

INLINE vfloat T(block_minimum)(Block b) { return fp16_value(b, 1); }

INLINE vint T(sub_minimum)(Block b, int group, int part) {
    return k_sub_scale(b, group, 1);
}
