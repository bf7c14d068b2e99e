// A word for each group, with a bit for each weight that says plus or minus. Loading moves the bit
// of weight 4 * i + j to bit i of byte j.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    return move_bit(word(b, group), i, 1);
}

INLINE Scale T(scale)(Block b, int group, int part) {
    return CENTERED(fp16_value(b, 0));
}
