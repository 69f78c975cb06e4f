#include "terminal/keys.h"

void keys_release(struct keys *keys, struct buffer *passed)
{
    for (; keys->held > 0; keys->held--)
        buffer_add(passed, &(char){KEYS_ESCAPE}, 1);
}

enum keys_order keys_feed(struct keys *keys, const char *data, size_t size, struct buffer *passed)
{
    for (size_t i = 0; i < size; i++) {
        if (data[i] == KEYS_LEAVE && keys->may_leave && keys->presses > 0) {
            keys->presses = keys->held = 0;
            return KEYS_ORDER_LEAVE;
        }
        keys->presses = data[i] == KEYS_ESCAPE ? keys->presses + 1 : 0;
        if (keys->presses == KEYS_KILL_PRESSES)
            return KEYS_ORDER_KILL;
        if (keys->presses > 0 && keys->may_leave) {
            keys->held++;
        } else {
            keys_release(keys, passed);
            buffer_add(passed, &data[i], 1);
        }
    }
    return KEYS_NO_ORDER;
}
