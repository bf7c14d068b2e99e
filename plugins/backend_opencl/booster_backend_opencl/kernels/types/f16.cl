INLINE vfloat T(value)(Block b, int i) { return half_value(b, i); }
