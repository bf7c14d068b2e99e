// Eight words for each four groups, two bits a weight.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    return word(b, group / 4 * 8 + i) >> group % 4 * 2 & EACH_BYTE(3);
}

INLINE vfloat T(block_scale)(Block b) { return fp16_value(b, 0); }

INLINE vint T(sub_scale)(Block b, int group, int part) {
    return 1;
}
