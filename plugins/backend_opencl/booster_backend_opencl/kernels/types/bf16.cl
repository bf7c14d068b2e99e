INLINE vfloat T(value)(Block b, int i) { return as_vfloat(half_bits(b, i) << 16); }
