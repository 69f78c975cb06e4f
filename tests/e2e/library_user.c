/* A program that is hard on libscant: it has threads, reaps its own children, takes a stream of
 * signals, and prints only if a check fails. The arguments are pairs of a need and its value. */
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <scant.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#define THREADS 8
#define CHECK(condition) check(condition, #condition)
#define WORDS(...) (&(struct scant_command){.arguments = (const char *[]){__VA_ARGS__, NULL}})

static _Thread_local struct scant_error error;
static struct scant_plan *plan;
static struct scant_vm *vm;

static void check(int holds, const char *what)
{
    if (holds)
        return;
    printf("%s: %s\n", what, error.text);
    exit(1);
}

static int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (folder && readdir(folder))
        count++;
    CHECK(folder && closedir(folder) == 0);
    return count;
}

static void on_alarm(int number)
{
    (void)number;
}

static void *start(void *unused)
{
    CHECK((vm = scant_start(plan, 0, &error)) != NULL);
    return unused;
}

static void *echo(void *text)
{
    for (int round = 0; round < 3; round++) {
        struct scant_output output[2];
        struct scant_exit how;
        struct scant_process *process = scant_exec(vm, WORDS("cat"), &error);
        CHECK(process && scant_collect(process, text, strlen(text), 100, output, &error) == 0);
        CHECK(scant_wait(process, &how, &error) == 0 && how.status == 0);
        CHECK(strcmp(output[0].data, text) == 0 && output[1].size == 0);
        free(output[0].data);
        free(output[1].data);
        scant_process_free(process);
    }
    char *changes = scant_changes(vm, SCANT_CHANGES_PATCH, &error);
    CHECK(changes && !changes[0]);
    free(changes);
    return NULL;
}

static void run_threads(void)
{
    pthread_t threads[THREADS];
    char texts[THREADS][16];
    /* The VM must outlive the thread that started it. */
    CHECK(pthread_create(threads, NULL, start, NULL) == 0 && pthread_join(threads[0], NULL) == 0);
    for (int i = 0; i < THREADS; i++) {
        snprintf(texts[i], sizeof texts[i], "thread %d", i);
        CHECK(pthread_create(&threads[i], NULL, echo, texts[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

#ifdef SCANT_NO_MEMORY
static int status_of(struct scant_vm *where, const char *script)
{
    struct scant_exit how;
    struct scant_process *process = scant_exec(where, WORDS("sh", "-c", script), &error);
    CHECK(process && scant_wait(process, &how, &error) == 0);
    scant_process_free(process);
    return how.status;
}

static void go_back_and_fork(void)
{
    struct scant_vm *fork;
    CHECK(scant_snapshot(vm, "clean", 0, &error) >= 0 && status_of(vm, "touch /tmp/x") == 0);
    CHECK(scant_fork(vm, NULL, 0, &fork, 1, &error) >= 0);
    CHECK(scant_rollback(vm, "clean", &error) >= 0);
    CHECK(status_of(vm, "test -e /tmp/x") == 1 && status_of(fork, "test -e /tmp/x") == 0);
    scant_close(fork);
    char *list = scant_snapshots(vm, &error);
    CHECK(list && strstr(list, "\"clean\""));
    free(list);
    CHECK(scant_snapshot_remove(vm, "clean", &error) == 0);
    CHECK(scant_rollback(vm, "clean", &error) < 0 && strstr(error.text, "no snapshot"));
}
#endif

static void stop_things(void)
{
    struct scant_exit how;
    struct scant_process *process = scant_exec(vm, WORDS("sleep", "999"), &error);
    CHECK(process != NULL);
    scant_signal(process, SIGTERM);
    CHECK(scant_wait(process, &how, &error) == 0 && how.status == 128 + SIGTERM);
    scant_process_free(process);
    CHECK((process = scant_exec(vm, WORDS("yes"), &error)) != NULL);
    scant_cancel(process);
    CHECK(scant_wait(process, &how, &error) == 0 && how.cancelled);
    scant_process_free(process);
    CHECK((process = scant_exec(vm, WORDS("sleep", "999"), &error)) != NULL);
    CHECK(scant_kill(vm, &error) == 0);
    CHECK(scant_wait(process, &how, &error) < 0 && error.code == ESRCH);
    scant_process_free(process);
    CHECK(!scant_exec(vm, WORDS("true"), NULL));
    char *record = scant_record(vm, &error);
    CHECK(record && strstr(record, scant_id(vm)) && strstr(record, "\"reason\":\"kill\""));
    free(record);
    scant_close(vm);
}

int main(int argc, char **argv)
{
    int descriptors = count_descriptors();
    signal(SIGCHLD, SIG_IGN);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL);
    plan = scant_plan_new();
    for (int i = 1; i + 1 < argc; i += 2)
        CHECK(scant_plan_add(plan, argv[i], argv[i + 1], &error) == 0);
    run_threads();
#ifdef SCANT_NO_MEMORY
    go_back_and_fork();
#endif
    stop_things();
    CHECK(!scant_attach("nosuch", &error) && strstr(error.text, "no run"));
    CHECK(scant_plan_add(plan, "hide", NULL, NULL) == 0 &&
          scant_plan_add(plan, "root", NULL, NULL) == 0);
    CHECK(!scant_start(plan, 0, &error) && strstr(error.text, "--hide needs a value"));
    scant_plan_free(plan);
    CHECK(count_descriptors() == descriptors);
    return 0;
}
