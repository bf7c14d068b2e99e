// A byte is a fraction of 256 whose digits in base 3 are weights. Eight words hold five digits for
// groups 0 to 4, four words hold five for the next 80 weights, and one holds four for the last 16.

INLINE vuint T(digits)(vuint bytes, int place) {
    uint power = 0x511B090301ul >> 8 * place & 255;  // 1, 3, 9, 27, 81
    const uint even = 0x00FF00FFu;
    vuint low = ((bytes & even) * power & even) * 3u;
    vuint high = ((bytes >> 8 & even) * power & even) * 3u;
    return (low >> 8 & even) | (high & ~even);
}

INLINE vuint T(four_codes)(Block b, int group, int i) {
    int sixteen = 2 * (group - 5) + i / 4;
    int at = group < 5 ? i : sixteen < 5 ? 8 + i % 4 : 12;
    return T(digits)(word(b, at), group < 5 ? group : sixteen < 5 ? sixteen : i % 4);
}

INLINE vfloat T(block_scale)(Block b) { return fp16_value(b, 0); }

INLINE vint T(sub_scale)(Block b, int group, int part) {
    return 1;
}
