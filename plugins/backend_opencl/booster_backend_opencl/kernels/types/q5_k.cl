// As Q4_K, with eight words after the scales. Bit n of their bytes is the fifth bit in group n.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    vuint low = word(b, 11 + group / 2 * 8 + i) >> group % 2 * 4 & EACH_BYTE(15);
    return low | move_bit(word(b, 3 + i), group, 4);
}

INLINE vfloat T(block_scale)(Block b) { return fp16_value(b, 0); }

INLINE vint T(sub_scale)(Block b, int group, int part) {
    return k_sub_scale(b, group, 0);
}

INLINE vfloat T(block_minimum)(Block b) { return fp16_value(b, 1); }

INLINE vint T(sub_minimum)(Block b, int group, int part) {
    return k_sub_scale(b, group, 1);
}
