// What the host tells the kernels of a forward pass. `_device/packing.py` writes these structures,
// and declares one more for each class in `_graph/operations.py`, where they are described.

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("unroll") for
// A function is optimized before it is inlined, when `count` is not yet a constant. A loop up to
// `count` would stay a loop, and the arrays that it indexes would stay in memory.
#define UP_TO(i, count, most) UNROLLED (int i = 0; i < (most); i++) if (i < (count))
#if TEAM == 1
#define APART static __attribute__((noinline))  // so that a profile names it
#else
#define APART INLINE
#endif

// Every operation begins with this.
typedef struct {
    uint op;
    uint rows, copies;  // which of the batch's rows it works on, and how many times over
    uint length;        // of the step that it begins, in operations
} Header;

typedef struct {
    Header header;
    uint fields[OPERATION_WORDS - 4];
} Operation;

// Some columns of an activation, counted in floats of `scratch`. There is none at 0.
typedef struct {
    uint at, stride, width;
} Value;

typedef uint Vector;  // counted in floats of `vectors`; there is none at 0

typedef struct {
    uint type, width, height;
    uint at;  // in units of 64 bytes
} Matrix;

// Where a layer's KV cache or state is in each page of one of the pools, in units of 64 bytes.
typedef struct {
    uint pool, at, page_size;
} Place;
