// What `cpu/x86.cl` does with a processor's own instructions, in plain OpenCL C 1.2.

#define LOAD_HALVES(from) vload_half16(0, from)
#define STORE_HALVES(values, to) vstore_half16_rte(values, 0, to)
#define PREFETCH(address)
