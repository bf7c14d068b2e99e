// The structures in which the host describes a forward pass. `_device/packing.py` writes them. It
// also declares one more structure for each class in `_graph/operations.py`, which documents their
// fields.

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED_FOR _Pragma("unroll") for
// Loops from 0 to `count`, which is at most the constant `limit`. The compiler optimizes a function
// before inlining it, when `count` is not yet a constant. A plain loop would therefore not be
// unrolled, and the arrays that it indexes would stay in memory instead of registers.
#define UNROLL_TO(i, count, limit) UNROLLED_FOR (int i = 0; i < (limit); i++) if (i < (count))
#if WORK_GROUP_SIZE == 1
#define CPU_NOINLINE static __attribute__((noinline))  // so that a profiler names the function
#define CPU_EXTERN                                     // another object file calls the function
#else
#define CPU_NOINLINE INLINE
#define CPU_EXTERN INLINE
#endif

// The first fields of every operation.
typedef struct {
    uint op;              // the kind of operation, such as MATMUL
    uint rows;            // the RowSet to work on
    uint rows_per_token;  // more than 1 inside a mixture of experts
    uint length;          // the number of operations in the step that this one begins
    uint slices;          // a CPU may cut the step's rows into this many, which are independent
} Header;

typedef struct {
    Header header;
    uint fields[OPERATION_WORDS - 5];
} Operation;

// A range of columns of an activation, counted in floats of `scratch`. An offset of 0 means None.
typedef struct {
    uint offset, stride, width;
} Value;

typedef uint Vector;  // an offset into `vectors`, in floats; 0 means None

typedef struct {
    uint type, width, height, pairing;
    uint offset;  // in units of 64 bytes
} Matrix;

// Where a layer's KV cache or state is in each page of one of the pools, in units of 64 bytes.
typedef struct {
    uint pool, offset, page_size;
} PageSlice;
