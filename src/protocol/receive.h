/* The helper that writes what `scant cp` takes out of a guest. Its stdin is a parcel, and its
 * arguments are the run's id, the absolute destination, the source's last name, and --allow's
 * patterns. */
#pragma once

#define RECEIVE_HELPER "scant-receive"

/* Its exit statuses, besides 0 and EXIT_REFUSED. */
enum {
    RECEIVE_LEFT_SOME = 1,
    RECEIVE_CUT_SHORT = 3, /* nothing was written or said; the guest may have said why */
};
