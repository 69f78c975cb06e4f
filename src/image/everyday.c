/* --tool everyday: the programs that scripts and agents take for granted. On a host with dpkg each
 * brings its whole package; elsewhere only those named here come. */
#include "image/host.h"

const char everyday_programs[] =
    "bash git curl make patch less file which "
    /* GNU's file and text tools */
    "[ base64 basename cat chgrp chmod chown chroot cksum comm cp csplit cut date dd df dirname du "
    "echo env expand expr false fmt fold head id install join link ln ls md5sum mkdir mkfifo "
    "mktemp "
    "mv nice nl nohup nproc numfmt od paste printenv printf pwd readlink realpath rm rmdir seq "
    "sha1sum sha256sum sha512sum shuf sleep sort split stat stdbuf stty sum sync tac tail tee test "
    "timeout touch tr true truncate tsort tty uname uniq unlink wc whoami yes "
    "find xargs grep egrep fgrep sed gawk awk cmp diff diff3 "
    /* processes, and util-linux */
    "free kill pgrep pkill ps top uptime watch fuser killall "
    "column findmnt flock getopt hexdump losetup lsblk lscpu mount mountpoint rev script setsid "
    "taskset umount unshare "
    /* archivers */
    "tar gzip gunzip zcat bzip2 bunzip2 xz unxz zstd zip unzip "
    /* those that users often install by hand */
    EVERYDAY_ALSO_ON_PATH;
