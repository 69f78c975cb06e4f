#include "base/rlimit.h"

#include "base/memory.h"

int rlimit_lower(int resource, uint64_t most)
{
    struct rlimit limit;
    if (getrlimit((unsigned)resource, &limit) < 0)
        return -1;
    limit.rlim_cur = limit.rlim_max = min_u64(limit.rlim_cur, most);
    return setrlimit((unsigned)resource, &limit);
}

void rlimit_allow_all_files(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}
