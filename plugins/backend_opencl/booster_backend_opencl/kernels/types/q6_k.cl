// 32 words of nibbles, 16 of the two high bits, and 4 with a signed scale for each 16 weights.
// Each half of the first two parts serves four groups.
INLINE void T(decode)(Block b, int group, Group *g) {
    int side = group / 4, n = group % 4;
    UNROLLED (int i = 0; i < 8; i++) {
        vuint low = word(b, side * 16 + n % 2 * 8 + i) >> n / 2 * 4 & EACH_BYTE(15);
        g->codes[i] = low | (word(b, 32 + side * 8 + i) >> 2 * n & EACH_BYTE(3)) << 4;
    }
    UNROLLED (int part = 0; part < 2; part++) {
        vint scale = signed_byte(word(b, 48 + group / 2), group % 2 * 2 + part);
        g->scale[part] = half_value(b, 0) * to_vfloat(scale);
        g->offset[part] = 32.0f * g->scale[part];
    }
}
