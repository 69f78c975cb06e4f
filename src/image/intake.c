#include "image/intake.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "image/jailed.h"
#include "image/path.h"
#include "image/progress.h"
#include "image/pull.h"
#include "image/store.h"

struct intake {
    int folder, spool, output;
    struct buffer result;
};

static void intake_close(struct intake *intake)
{
    close_fd(&intake->folder);
    close_fd(&intake->spool);
    close_fd(&intake->output);
    buffer_free(&intake->result);
}
#define AUTO_INTAKE __attribute__((cleanup(intake_close)))

static int intake_open(struct intake *intake, struct error *err)
{
    *intake = (struct intake){store_folder(STORE_NAMED, err), -1, -1};
    if (intake->folder < 0 || (intake->spool = store_scratch(intake->folder, err)) < 0)
        return -1;
    return (intake->output = store_scratch(intake->folder, err)) < 0 ? -1 : 0;
}

static int run_jailed(struct intake *intake, const char *job, const char *const *words, int input,
                      struct error *err)
{
    int fds[] = {input, intake->spool, intake->output};
    progress_clear();
    if (image_request_jailed(job, progress_style(), words, fds, 3, &intake->result, err) < 0)
        return -1;
    AUTO_LABEL struct label label = {0};
    return label_read(intake->output, &label, err);
}

static int publish(const struct intake *intake, const char *text, struct error *err)
{
    struct image_name name;
    if (store_parse_new_name(text, &name, err) < 0 ||
        store_publish(intake->folder, intake->output, name.file, err) < 0)
        return -1;
    return fputs(name.text, stdout) < 0 ? fail_errno(err, "give the image's name") : 0;
}

/* An archive's word is not enough to replace an image. */
static int publish_unnamed(const struct intake *intake, const char *path, struct error *err)
{
    struct path stem = path_format("%s", path_name(path));
    char *suffix =
        strstr(stem.text, ".tar") ? strstr(stem.text, ".tar") : strstr(stem.text, ".tgz");
    if (suffix)
        *suffix = '\0';
    struct image_name name;
    if (store_parse_new_name(intake->result.size ? intake->result.data : stem.text, &name, err) < 0)
        return fail(err, "the image has no name that scant can use. Give it one with --name");
    if (faccessat(intake->folder, name.file, F_OK, 0) == 0)
        return fail(err, "there is already an image named %s. To replace it, use --name %s",
                    name.text, name.text);
    return publish(intake, name.text, err);
}

int intake_import(char **words, struct error *err)
{
    const char *path = words[0], *name = words[1], *wanted = words[2];
    struct stat status;
    bool is_folder = fstat(REQUEST_FD, &status) == 0 && S_ISDIR(status.st_mode);
    struct path source = path_format("import %s", *path ? path_name(path) : "-");
    const char *request[] = {source.text, is_folder ? path : "", *wanted ? wanted : name,
                             *wanted ? "strict" : "loose", NULL};
    AUTO_INTAKE struct intake intake;
    /* A folder's descriptor would lead out of the jail, so the folder is mounted in its place. */
    if (intake_open(&intake, err) < 0 ||
        run_jailed(&intake, "jailed-import", request, is_folder ? -1 : REQUEST_FD, err) < 0)
        return -1;
    return *name ? publish(&intake, name, err) : publish_unnamed(&intake, path, err);
}

int intake_pull(char **words, struct error *err)
{
    AUTO_STRINGS struct strings request = {0};
    strings_printf(&request, "pull %s", words[0]);
    AUTO_INTAKE struct intake intake;
    if (intake_open(&intake, err) < 0 || pull_download(words[0], intake.spool, &request, err) < 0 ||
        run_jailed(&intake, "jailed-unpack", (const char *const *)request.items, -1, err) < 0)
        return fail_within(err, "pull %s", words[0]);
    return publish(&intake, words[1], err);
}

int intake_keep(char **words, struct error *err)
{
    AUTO_INTAKE struct intake intake;
    if (intake_open(&intake, err) < 0 ||
        run_jailed(&intake, "jailed-copy", (const char *const *)words + 1, REQUEST_FD, err) < 0)
        return -1;
    return publish(&intake, words[0], err);
}
