/* The stage in a snapshot. The input is a byte of options, then three parts, of which the first two
 * start with their size: requests, changes to what is then saved, and requests to the stage that is
 * loaded from that. Left whole, it must load. */
#include "requests.h"
#include "tree.h"

#include "fuse/request.h"
#include "virtio/fs.h"

static int top;

void fuzz_setup(void)
{
    top = requests_setup();
}

static bool play(const struct fuse_setup *setup, struct input in, struct buffer *saved)
{
    AUTO_BUFFER struct buffer bounds = {0};
    struct error err = {0};
    struct driver driver;
    struct fuse_server *server = fuse_server_open(setup, &err);
    require(server || err.text[0]);
    if (!server)
        return false;
    driver_start(&driver, fs_open(&err), false);
    require(fs_attach(driver.device, server, &err) == 0);
    requests_play(&driver, &in, false);
    driver_close(&driver);
    require(fuse_server_save(server, saved, &bounds, &err) == 0 || setup->saved);
    fuse_server_close(server);
    return true;
}

void fuzz_one(struct input *in)
{
    static struct fuse_settings settings = {1000, .stage_bytes = 2 * MIB, .stage_files = 40};
    struct view view = {.hide = {(char *[]){TREE_HIDDEN, NULL}, 1}, .top = top, .index = -1};
    AUTO_BUFFER struct buffer saved = {0}, again = {0};
    AUTO_CLOSE int stage = scratch_folder("stage");
    struct fuse_setup setup = {&settings, top, stage, -1};
    struct error err;
    bool is_cold = input_choice(in, 2);
    require(view_pack(&view, settings.patterns, sizeof settings.patterns, &err) == 0);
    require(play(&setup, input_part(in, input_number(in, 2)), &saved));
    struct input changes = input_part(in, input_number(in, 1));
    bool is_whole = changes.size == 0;
    while (changes.size > 0) {
        size_t at = input_number(&changes, 2) % saved.size;
        uint64_t number = input_edgy(&changes);
        memcpy(saved.data + at, &number, min_u64(saved.size - at, number > 0xff ? 8 : 1));
    }
    setup.saved = &saved;
    setup.is_cold = is_cold;
    require(play(&setup, *in, &again) || !is_whole);
    requests_check_tree();
}
