/* Runs a target in a scratch folder with an empty environment. Inputs name paths and variables, and
 * the code under test may have the very fault that is looked for, so Landlock keeps the process
 * from all of the user's files but the scratch folder and the paths on its command line. */
#include "fuzz.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define INPUT_CPU_SECONDS 20
#define FILE_READS (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE)
#define FILE_RIGHTS (FILE_READS | LANDLOCK_ACCESS_FS_WRITE_FILE)
#define READS (FILE_READS | LANDLOCK_ACCESS_FS_READ_DIR)
#define EVERYTHING ((UINT64_C(1) << 13) - 1)
#define REFER (UINT64_C(1) << 13)

bool fuzz_has_threads;

void fuzz_fail(const char *file, int line, const char *text)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, text);
    abort();
}

void require_harmless(const char *data, size_t size)
{
    for (size_t at = 0, length; at < size; at += length) {
        uint32_t character;
        length = text_decode(data + at, size - at, &character);
        require(length > 0 && text_is_harmless(character));
    }
}

void scratch_write(const char *path, const void *data, size_t size)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    require(fd >= 0 && write_full(fd, data, size) == 0);
}

void scratch_remove(const char *path)
{
    struct error err;
    require(tree_remove(AT_FDCWD, path, &err) == 0);
}

int scratch_folder(const char *path)
{
    scratch_remove(path);
    require(mkdir(path, 0755) == 0);
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    require(fd >= 0);
    return fd;
}

void scratch_enter_project(void)
{
    AUTO_CLOSE int folder = scratch_folder("project");
    require(fchdir(folder) == 0);
}

int scratch_file(const void *data, size_t size)
{
    int fd = memfd_create("input", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    require(fd >= 0 && pwrite_full(fd, data, size, 0) == 0);
    return fd;
}

static void allow(int rules, const char *path, uint64_t rights)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return;
    struct landlock_path_beneath_attr rule = {
        S_ISDIR(status.st_mode) ? rights : rights & FILE_RIGHTS, fd};
    require(syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0);
}

static void confine(char **arguments)
{
    /* The sanitizers read the program and its libraries, and start a symbolizer. */
    static const char *const system[] = {"/usr",  "/lib",           "/lib64",
                                         "/proc", "/proc/self/exe", "/etc/ld.so.cache"};
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    uint64_t all = EVERYTHING | (version >= 2 ? REFER : 0);
    AUTO_CLOSE int rules = (int)syscall(SYS_landlock_create_ruleset, &all, sizeof all, 0);
    require(rules >= 0);
    for (size_t i = 0; i < ARRAY_SIZE(system); i++)
        allow(rules, system[i], READS);
    allow(rules, "/dev/null", all);
    allow(rules, ".", all);
    while (*++arguments) {
        const char *path = strchr(*arguments, '/');
        if (path)
            allow(rules, path, all);
    }
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    require(syscall(SYS_landlock_restrict_self, rules, 0) == 0);
}

static void on_overtime(int number)
{
    (void)number;
    abort();
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    /* A merge runs its inputs in a second process, which needs the environment as it is. */
    if (*count > 1 && strcmp((*arguments)[1], "-merge=1") == 0)
        return 0;
    const char *given = getenv("SCANT_FUZZ_SCRATCH");
    AUTO_FREE char *scratch = given ? realpath(given, NULL) : NULL;
    if (!scratch || chdir(scratch) < 0) {
        fputs("SCANT_FUZZ_SCRATCH must name an empty folder. Use tools/fuzz, which sets it\n",
              stderr);
        exit(2);
    }
    confine(*arguments);
    require(clearenv() == 0 && setenv("HOME", scratch, 1) == 0 && setenv("PATH", scratch, 1) == 0 &&
            setenv("TZ", "UTC0", 1) == 0);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGPROF, on_overtime);
    if (fuzz_setup)
        fuzz_setup();
    return 0;
}

/* Before Linux 6.2 this size is always 0, and so checks nothing. */
static off_t count_descriptors(void)
{
    struct stat status;
    require(stat("/proc/self/fd", &status) == 0);
    return status.st_size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    off_t descriptors = count_descriptors();
    /* CPU time, so that a busy machine is not taken for a hang. */
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {INPUT_CPU_SECONDS}}, NULL);
    fuzz_one(&(struct input){size ? data : (const uint8_t *)"", size});
    for (int tries = 0; fuzz_has_threads && count_descriptors() > descriptors; tries++) {
        require(tries < 100000);
        usleep(100);
    }
    require(fuzz_has_threads || count_descriptors() == descriptors);
    return 0;
}
