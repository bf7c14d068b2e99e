INLINE vfloat T(value)(Block b, int i) { return fp16_value(b, i); }
