#include "audit/batch.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "audit/job.h"
#include "base/digest.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/process.h"
#include "base/text.h"
#include "client/client.h"
#include "report/gather.h"
#include "report/options.h"

#define PROJECT "project"
#define BAR_WIDTH 30

/* Each subject has a process, so that its memory goes with it. */
struct pool {
    struct batch *batch;
    size_t total, done, busy;
    struct process workers[BATCH_JOBS_MAX];
    struct pollfd complaints[BATCH_JOBS_MAX];
};

struct part_name {
    char text[32];
};

static struct part_name part_name(size_t number)
{
    struct part_name name;
    snprintf(name.text, sizeof name.text, AUDIT_PART, number);
    return name;
}

/* What is on this machine may have been edited since, so it is audited again. */
static bool is_done(const struct batch *batch, size_t number, const char *text)
{
    struct subject subject;
    return faccessat(batch->folder, part_name(number).text, F_OK, 0) == 0 &&
           (subject_parse(&subject, text, &(struct error){0}) < 0 || subject.kind >= SUBJECT_GIT);
}

/* A repository, so that what would plant a git hook does. */
static int make_project(int folder, struct error *err)
{
    static const char *const files[][3] = {
        {PROJECT, "package.json",
         "{\"name\": \"project\", \"version\": \"1.0.0\", \"private\": true}\n"},
        {PROJECT "/.git", "HEAD", "ref: refs/heads/main\n"},
        {PROJECT "/.git", "config", "[core]\n\trepositoryformatversion = 0\n\tbare = false\n"},
        {PROJECT "/.git/objects"},
        {PROJECT "/.git/refs/heads"},
        {PROJECT "/.git/hooks"}};
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        AUTO_CLOSE int made = folder_make(folder, files[i][0], err);
        if (made < 0 || (files[i][1] && file_replace(made, files[i][1], files[i][2],
                                                     strlen(files[i][2]), err) < 0))
            return -1;
    }
    return 0;
}

static int open_folder(struct batch *batch, struct error *err)
{
    AUTO_BUFFER struct buffer facts = {0}, name = {0};
    AUTO_FREE char *here = getcwd(NULL, 0);
    AUTO_PLAN const struct plan *plan =
        job_plan(batch->needs, NULL, (const char *[]){"no-workspace", "", NULL}, NULL, err);
    AUTO_JSON cJSON *described = plan ? plan_describe(plan) : NULL;
    if (!plan)
        return -1;
    json_format(&facts, batch->list);
    json_format(&facts, described);
    buffer_printf(&facts, "%s " SCANT_VERSION, here ? here : "");
    buffer_printf(&name, "audits/%.32s", digest_of(buffer_text(&facts), facts.size).hex);
    batch->path = paths_state(buffer_text(&name), err);
    AUTO_CLOSE int folder = batch->path ? folder_make(AT_FDCWD, batch->path, err) : -1;
    if (folder < 0)
        return -1;
    /* Not flock, which the workers would inherit, and hold for a moment after the batch's death. */
    AUTO_CLOSE int lock = openat(folder, "lock", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0 || lockf(lock, F_TLOCK, 0) < 0)
        return lock >= 0 && (errno == EAGAIN || errno == EACCES)
                   ? fail(err, "this very audit is running already. Wait for that one")
                   : fail_errno(err, "lock %s", batch->path);
    batch->folder = take_fd(&folder);
    batch->lock = take_fd(&lock);
    return make_project(batch->folder, err) < 0
               ? -1
               : json_write_file(batch->folder, AUDIT_LIST, batch->list, err);
}

static int audit_one(const struct pool *pool, size_t number, const cJSON *entry, struct error *err)
{
    const struct batch *batch = pool->batch;
    AUTO_BUFFER struct buffer project = {0};
    buffer_printf(&project, "%s/" PROJECT, batch->path);
    struct job job = {batch->needs,
                      buffer_text(&project),
                      json_text(entry, "subject", batch->against),
                      json_text(entry, "hash", NULL),
                      pool->total == 1u + !!batch->against,
                      batch->policy};
    const char *problem = json_text(entry, "problem", NULL);
    AUTO_JSON cJSON *part = problem ? cJSON_CreateObject() : job_run(&job, err);
    if (problem)
        json_set_words(part, "incomplete", (char *[]){(char *)problem, NULL});
    return part ? json_write_file(batch->folder, part_name(number).text, part, err) : -1;
}

static int start_worker(struct pool *pool, size_t number, const cJSON *entry, struct error *err)
{
    int ends[2];
    pid_t parent = getpid(), pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid < 0)
        return fail_errno(err, "start a job");
    if (pid == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
            _exit(EXIT_REFUSED);
        int result = audit_one(pool, number, entry, err);
        if (result < 0)
            (void)write_full(ends[1], err->text, strlen(err->text));
        _exit(result < 0 ? EXIT_REFUSED : 0);
    }
    close(ends[1]);
    pool->workers[pool->busy] = (struct process){pid, process_open(pid)};
    pool->complaints[pool->busy++] = (struct pollfd){ends[0], POLLIN};
    return 0;
}

static void show_progress(const struct pool *pool)
{
    static const char marks[BAR_WIDTH + 1] = "##############################";
    if (pool->total < 2 || arguments_has(pool->batch->needs, "quiet"))
        return;
    if (!isatty(STDERR_FILENO))
        say("%zu of %zu audited", pool->done, pool->total);
    else if (pool->done < pool->total)
        fprintf(stderr, "\r[%-*.*s] %zu of %zu audited\033[K", BAR_WIDTH,
                (int)(BAR_WIDTH * pool->done / pool->total), marks, pool->done, pool->total);
    else
        fputs("\r\033[K", stderr);
}

static int await_worker(struct pool *pool, struct error *err)
{
    size_t i = 0;
    if (TEMP_FAILURE_RETRY(poll(pool->complaints, pool->busy, -1)) < 0)
        return fail_errno(err, "wait for a job");
    while (!pool->complaints[i].revents)
        i++;
    char text[ERROR_TEXT_MAX] = "";
    read_full(pool->complaints[i].fd, text, sizeof text - 1);
    close(pool->complaints[i].fd);
    int status = process_wait(&pool->workers[i]);
    pool->workers[i] = pool->workers[--pool->busy];
    pool->complaints[i] = pool->complaints[pool->busy];
    if (status != 0)
        return *text ? fail(err, "%s", text) : fail(err, "a job ended with status %d", status);
    pool->done++;
    show_progress(pool);
    return 0;
}

static int run_all(struct pool *pool, struct error *err)
{
    const struct batch *batch = pool->batch;
    const cJSON *entry = first_of(batch->list, "subjects");
    for (size_t i = 0; i < pool->total; i++, entry = entry ? entry->next : NULL)
        pool->done += is_done(batch, i, json_text(entry, "subject", batch->against));
    if (pool->done > 0)
        say("going on with an audit that was cut off after %zu of %zu", pool->done, pool->total);
    show_progress(pool);
    entry = first_of(batch->list, "subjects");
    for (size_t i = 0; i < pool->total; i++, entry = entry ? entry->next : NULL)
        if (!is_done(batch, i, json_text(entry, "subject", batch->against)) &&
            ((pool->busy == batch->jobs && await_worker(pool, err) < 0) ||
             start_worker(pool, i, entry, err) < 0))
            return -1;
    while (pool->busy > 0)
        if (await_worker(pool, err) < 0)
            return -1;
    return 0;
}

static cJSON *merge(const struct batch *batch, struct error *err)
{
    unlinkat(batch->folder, RECORD_AUDIT, 0);
    AUTO_CLOSE int file =
        openat(batch->folder, RECORD_AUDIT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    pid_t child;
    if (client_spawn((char *[]){REPORT_PROGRAM, "--json", "--merge", batch->path, NULL}, file,
                     STDERR_FILENO, -1, &child, err) < 0)
        return NULL;
    if (client_reap(child) == 0)
        return json_read_file(batch->folder, RECORD_AUDIT, AUDIT_FILE_MAX, err);
    error_set(err, "the report could not be made. To start afresh, remove %s", batch->path);
    return NULL;
}

/* A record that has been removed meanwhile is passed over. */
static int publish(const struct batch *batch, const cJSON *subject, const char *list,
                   struct record *first, struct error *err)
{
    EACH (id, subject, list) {
        AUTO_RECORD struct record record = RECORD_NONE;
        if (record_open(&record, id->valuestring, err) < 0)
            continue;
        unlinkat(record.dir, RECORD_AUDIT, 0);
        if (linkat(batch->folder, RECORD_AUDIT, record.dir, RECORD_AUDIT, 0) < 0)
            return fail_errno(err, "keep the report in %s", record.path);
        if (strcmp(list, "runs") == 0 &&
            record_note_incomplete(&record, member(subject, "incomplete"), err) < 0)
            return -1;
        if (first->dir < 0) {
            *first = record;
            record = RECORD_NONE;
        }
    }
    return 0;
}

int batch_run(struct batch *batch, struct record *first, struct error *err)
{
    struct pool pool = {batch, (size_t)cJSON_GetArraySize(member(batch->list, "subjects")) +
                                   !!batch->against};
    signal(SIGPIPE, SIG_IGN);
    int result = open_folder(batch, err) < 0 ? -1 : run_all(&pool, err);
    while (pool.busy > 0) {
        close(pool.complaints[--pool.busy].fd);
        process_end(&pool.workers[pool.busy]);
    }
    if (result < 0)
        return pool.done ? fail_advise(err, "The same command goes on from here") : -1;
    AUTO_JSON cJSON *report = merge(batch, err);
    if (!report)
        return -1;
    EACH (subject, report, "subjects")
        if (publish(batch, subject, "runs", first, err) < 0 ||
            publish(batch, subject, "against_runs", first, err) < 0)
            return -1;
    json_set(first->json, "incomplete", cJSON_Duplicate(member(report, "incomplete"), true));
    return 0;
}

void batch_close(struct batch *batch, bool is_done)
{
    if (batch->folder >= 0) {
        if (is_done || cJSON_GetArraySize(member(batch->list, "subjects")) == 1)
            tree_remove(AT_FDCWD, batch->path, &(struct error){0});
        close(batch->lock);
    }
    close_fd(&batch->folder);
    free(take_pointer(&batch->path));
}
