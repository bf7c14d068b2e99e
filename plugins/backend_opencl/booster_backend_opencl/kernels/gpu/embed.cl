// Looks up a row's embedding, with the code that the CPU has. It is compiled for one weight type.

GPU_KERNEL embed(BUFFERS, int op_index) {
    KERNEL_PROLOGUE(4);
    T(embed)(c, (global const Embed *)(operations + op_index), get_group_id(0));
}
