// The steps that a GPU does with one team for each row.

#define ROW_KERNEL(name)                          \
    TEAM_KERNEL name##_rows(BUFFERS, int step) { \
        ENTER(TEAM);                              \
        name(c, s, get_group_id(0));              \
    }

ROW_KERNEL(angles)
ROW_KERNEL(feed)
ROW_KERNEL(rope)
ROW_KERNEL(merge)
ROW_KERNEL(gate)
