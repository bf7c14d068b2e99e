// A causal convolution. A work-item takes one column of a span, for up to CONVOLVED_TOKENS tokens.
// The first of them also takes all the tokens that read the state, and so it alone may update that.
// The state's log simply continues it, with the inputs of the tentative tokens.

GPU_KERNEL convolve(BUFFERS, int op_index) {
    KERNEL_PROLOGUE(4);
    const Convolve op = *(global const Convolve *)(operations + op_index);
    const Span span = batch_span(c, get_group_id(2));
    const int column = get_global_id(0), width = op.target.width, kept = op.taps - 1;
    const int tokens = max(CONVOLVED_TOKENS, kept), first = get_group_id(1) * tokens;
    if (column >= width) return;
    global float *state = (global float *)page_of(c, op.state, span.sequence) + column;
#define INPUT(token)                                                              \
    ((token) >= 0 ? floats_of(c, op.source, row_in_span(span, token))[column]     \
     : span.start ? state[(kept + span.replayed + (token)) * width]               \
                  : 0.0f)
    for (int token = first; token < min(first + tokens, span.count); token++) {
        float sum = 0.0f;
        for (int tap = 0; tap <= kept; tap++)
            sum += INPUT(token - kept + tap) * c->vectors[op.tap_weights + tap * width + column];
        floats_of(c, op.target, row_in_span(span, token))[column] = sum;
    }
    const int stored = kept + span.tentative;
    if (first == 0)
        for (int n = 0; n < stored; n++) state[n * width] = INPUT(span.count - stored + n);
}
