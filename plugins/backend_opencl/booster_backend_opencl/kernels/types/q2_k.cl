// Four words with a nibble of scale and one of minimum for each 16 weights. Then eight words for
// each four groups, two bits a weight.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    return word(b, 4 + group / 4 * 8 + i) >> group % 4 * 2 & EACH_BYTE(3);
}

INLINE vfloat T(block_scale)(Block b) { return fp16_value(b, 0); }

INLINE vint T(sub_scale)(Block b, int group, int part) {
    return as_vint(word(b, group / 2) >> (group % 2 * 16 + part * 8) & 15u);
}

INLINE vfloat T(block_minimum)(Block b) { return fp16_value(b, 1); }

INLINE vint T(sub_minimum)(Block b, int group, int part) {
    return as_vint(word(b, group / 2) >> (group % 2 * 16 + part * 8 + 4) & 15u);
}
