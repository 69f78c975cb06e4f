/* FUSE requests, through the virtio-fs device, to a real stage over a real folder. The input is a
 * byte of options and a list of requests. Afterwards the journal must play, the caps must have
 * held, and the workspace must be as it was. */
#include "requests.h"
#include "tree.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "fuse/request.h"
#include "stage/changes.h"
#include "stage/journal.h"
#include "virtio/fs.h"

#define FILES_MAX 40 /* more than the stage keeps open */

static int top;

void fuzz_setup(void)
{
    top = requests_setup();
}

static void check_caps(int stage, const struct fuse_settings *settings)
{
    AUTO_STRINGS struct strings names = {0};
    struct error err;
    struct stat status;
    uint64_t bytes = 0;
    require(folder_list(stage, &names, &err) == 0 &&
            names.count <= settings->stage_files + settings->stage_files / 16 + 1);
    for (size_t i = 0; i < names.count; i++) {
        require(fstatat(stage, names.items[i], &status, AT_SYMLINK_NOFOLLOW) == 0);
        require(S_ISREG(status.st_mode));
        bytes += strcmp(names.items[i], JOURNAL_NAME) ? (uint64_t)status.st_blocks * S_BLKSIZE : 0;
    }
    require(bytes <=
            settings->stage_bytes + settings->stage_bytes / 16 + 2 * STAGE_OVERDRAFT + 64 * KIB);
}

static void check_journal(int stage, const struct view *view)
{
    AUTO_CLOSE int journal = open_beneath(stage, JOURNAL_NAME, O_RDONLY, 0);
    AUTO_CHANGES struct changes changes = {0};
    struct error err;
    struct stat status;
    require(journal < 0 ||
            changes_from_journal(&changes, journal, view, &(struct changes){0}, &err) == 0);
    for (const struct change *at = changes.items; at && at < changes.items + changes.count; at++) {
        const char *source = change_source(at);
        require(host_path_is_valid(at->path) && (!source || view_shows(view, source, false)));
        require(!at->before.mode || view_shows(view, at->path, S_ISDIR(at->before.mode)));
        require(!at->content ||
                host_status(stage, journal_content_name(at->content).text, &status) == 0);
    }
}

void fuzz_one(struct input *in)
{
    static struct fuse_settings settings = {1000, .stage_files = FILES_MAX};
    unsigned options = input_choice(in, 256);
    struct view view = {.hide = {(char *[]){TREE_HIDDEN, NULL}, 1}, .top = top, .index = -1};
    struct error err;
    struct driver driver;
    settings.stage_bytes = options & 1 ? 32 * KIB : 3 * MIB / 2;
    require(view_pack(&view, settings.patterns, sizeof settings.patterns, &err) == 0);
    AUTO_CLOSE int stage = scratch_folder("stage");
    struct fuse_server *server = fuse_server_open(
        &(struct fuse_setup){&settings, top, options == 0xff ? -1 : stage, -1}, &err);
    driver_start(&driver, fs_open(&err), options & 2);
    require(server && fs_attach(driver.device, server, &err) == 0);
    requests_play(&driver, in, options & 4);
    driver_close(&driver);
    fuse_server_close(server);
    check_caps(stage, &settings);
    check_journal(stage, &view);
    requests_check_tree();
}
