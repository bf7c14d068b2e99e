// A word for each group, with a bit for each weight that says plus or minus. Loading moves the bit
// of weight 4 * i + j to bit i of byte j.
INLINE void T(decode)(Block b, int group, Group *g) {
    UNROLLED (int i = 0; i < 8; i++) g->codes[i] = word(b, group) >> i & EACH_BYTE(1);
    g->offset[0] = half_value(b, 0);
    g->scale[0] = 2.0f * g->offset[0];
}
