// Four words with a nibble of scale and one of minimum for each 16 weights. Then eight words for
// each four groups, two bits a weight.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    return word(b, 4 + group / 4 * 8 + i) >> group % 4 * 2 & EACH_BYTE(3);
}

INLINE Scale T(scale)(Block b, int group, int part) {
    vuint both = word(b, group / 2) >> (group % 2 * 2 + part) * 8;
    vfloat scale = fp16_value(b, 0) * to_vfloat(both & 15u);
    return (Scale){scale, fp16_value(b, 1) * to_vfloat(both >> 4 & 15u)};
}
