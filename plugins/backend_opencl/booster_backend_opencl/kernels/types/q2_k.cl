// Four words with a nibble of scale and one of minimum for each 16 weights. Then eight words for
// each four groups, two bits a weight.
INLINE void T(decode)(Block b, int group, Group *g) {
    UNROLLED (int i = 0; i < 8; i++)
        g->codes[i] = word(b, 4 + group / 4 * 8 + i) >> group % 4 * 2 & EACH_BYTE(3);
    UNROLLED (int part = 0; part < 2; part++) {
        vuint both = word(b, group / 2) >> (group % 2 * 2 + part) * 8;
        g->scale[part] = half_value(b, 0) * to_vfloat(both & 15u);
        g->offset[part] = half_value(b, 1) * to_vfloat(both >> 4 & 15u);
    }
}
