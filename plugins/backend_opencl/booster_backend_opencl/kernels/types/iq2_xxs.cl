// Two words for each group. The bytes of the first each choose a point of eight weights, and the
// second has seven signs for each point and a scale.

INLINE vuint T(choice)(Block b, int group, int n) {
    return unsigned_byte(word(b, 2 * group), n);
}

INLINE vuint T(signs)(Block b, int group, int n) {
    return eight_signs(word(b, 2 * group + 1) >> 7 * n & 127u);
}

INLINE Scale T(scale)(Block b, int group, int part) {
    return centered(half_value(b, 0) * 0.125f * odd_scale(word(b, 2 * group + 1) >> 28), 43);
}
