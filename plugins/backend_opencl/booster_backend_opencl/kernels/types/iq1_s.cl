// Eight words of bytes that each choose a point of eight weights. Then 16 bits for each group:
// three more for each choice, three of scale, and the sign of the eighth that shifts all 32.
INLINE void T(decode)(Block b, int group, Group *g) {
    vuint rest = word(b, 8 + group / 2) >> group % 2 * 16;
    vuint minus = -(rest >> 15 & 1u) & EACH_BYTE(0x88);
    UNROLLED (int n = 0; n < 4; n++) {
        vuint index = unsigned_byte(word(b, group), n) | (rest >> 3 * n & 7u) << 8;
        decode_point(T(codes), look_up_words(T(grid), index) | minus, g->codes + 2 * n);
    }
    g->scale[0] = half_value(b, 0) * 0.125f * odd_scale(rest >> 12 & 7u);
    g->offset[0] = 9.0f * g->scale[0];
}
