// Does the operations of a step that goes by rows, one after another on one row.

#define AS_KIND(Kind) c, (global const Kind *)op

INLINE void do_row(const Context *c, global const Operation *op, int row) {
    for (int left = op->header.length; left > 0; left--, op++) {
        uint kind = op->header.op;
        // The team sums whether or not it needs to: PoCL miscompiles a barrier under a branch.
        float2 sums = team_sum(c, kind == NORM ? own_sums(AS_KIND(Norm), row) : (float2)0.0f);
        switch (kind) {
#if X86
        case ROUND: round_row(AS_KIND(Round), row); break;
#endif
        case SELECT: select_row(AS_KIND(Select), row); break;
        case ADD: add(AS_KIND(Add), row); break;
        case ACTIVATE: activate(AS_KIND(Activate), row); break;
        case NORM: norm(AS_KIND(Norm), row, sums); break;
        case HEADNORM: head_norm(AS_KIND(HeadNorm), row); break;
        case ANGLES: angles(AS_KIND(Angles), row); break;
        case ROTATE: rotate_heads(AS_KIND(Rotate), row); break;
        case STORE: store(AS_KIND(Store), row); break;
        case MERGE: merge(AS_KIND(Merge), row); break;
        case ROUTE: route(AS_KIND(Route), row); break;
        case COMBINE: combine(AS_KIND(Combine), row); break;
        }
        team_wait();
    }
}
