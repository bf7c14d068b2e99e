// The quantized input of a matmul. `InputQuant` in `_model/types.py` says which weight types take
// which form.

// 32 inputs with one scale.
typedef struct {
    int codes[8];  // four signed bytes each
    float scale;
    float scaled_sum;
    int sum;   // of the codes
    int bias;  // the sum times minus the weights' zero code, with which a dot product begins
} InputGroup;

// 256 inputs with one scale.
typedef struct {
    int codes[64];
    short half_sums[16], group_sums[8];  // of each 16 codes, and of each 32
    float scale;
    int unused[3];
} InputBlock;
