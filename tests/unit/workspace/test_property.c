/* Plays random operations against the FUSE server and against a real folder, compares the two,
 * applies the stage, and compares again. SCANT_TEST_SEED and SCANT_TEST_SEEDS choose the seeds. */
#include "client.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "review/apply.h"

#define SEEDS 150
#define STEPS 250
#define FILE_MAX 20000

struct game {
    struct client *client;
    uint64_t seed;
    int model;
    /* One file stays open on both sides, whatever becomes of its names. */
    int open_fd;
    int64_t open_node;
    char path[64], other[64], data[FILE_MAX];
    uint32_t size, offset, mode;
};

static void pick_path(struct game *game, char *out)
{
    static const char *const names[] = {"a", "b", "c", "a-\xff\n"};
    for (uint64_t depth = 1 + client_random(game->client, 3); depth > 0; depth--)
        out = stpcpy(stpcpy(out, names[client_random(game->client, ARRAY_SIZE(names))]),
                     depth > 1 ? "/" : "");
}

/* Symlinks lead nowhere and are never followed: the kernel would do that, not the server. */
static void roll(struct game *game)
{
    static const uint32_t modes[] = {0644, 0755, 0600, 0664};
    struct client *client = game->client;
    pick_path(game, game->path);
    pick_path(game, game->other);
    game->size = 1 + (uint32_t)client_random(client, client_random(client, 4) ? 40 : FILE_MAX);
    game->offset = (uint32_t)client_random(client, client_random(client, 4) ? 40 : FILE_MAX);
    game->mode = modes[client_random(client, ARRAY_SIZE(modes))];
    memset(game->data, 'a' + (int)client_random(client, 3), game->size);
}

static void agree(const struct game *game, const char *what, int64_t served, int64_t real)
{
    int expected = real < 0 ? errno : 0, got = served < 0 ? (int)-served : 0;
    /* With a bad folder on each of two paths, or a symlink as one, either error is right. */
    bool both_lost =
        (expected == ENOENT || expected == ENOTDIR) && (got == ENOENT || got == ENOTDIR);
    if (got != expected && !both_lost)
        fail_msg("seed %" PRIu64 ": %s %s %s gave '%s', not '%s'", game->seed, what, game->path,
                 game->other, strerror(got), strerror(expected));
}

static int make_real(struct game *game, int folder, mode_t type)
{
    if (S_ISDIR(type))
        return mkdirat(folder, game->path, 0755);
    if (S_ISLNK(type))
        return symlinkat(game->size % 2 ? "nowhere" : "elsewhere", folder, game->path);
    AUTO_CLOSE int fd = openat(folder, game->path, O_WRONLY | O_CREAT | O_EXCL, game->mode);
    return fd < 0 ? -1 : 0;
}

static mode_t pick_type(struct game *game)
{
    static const mode_t types[] = {S_IFDIR, S_IFDIR, S_IFDIR, S_IFREG, S_IFREG, S_IFREG, S_IFLNK};
    return types[client_random(game->client, ARRAY_SIZE(types))];
}

static void play_make(struct game *game)
{
    mode_t type = pick_type(game);
    int64_t served =
        client_make(game->client, game->path, type | (S_ISDIR(type) ? 0755 : game->mode),
                    game->size % 2 ? "nowhere" : "elsewhere");
    agree(game, "make", served, make_real(game, game->model, type));
}

static void play_remove(struct game *game)
{
    bool is_folder = game->size % 2;
    int64_t served = client_remove(game->client, game->path, is_folder);
    agree(game, "remove", served, unlinkat(game->model, game->path, is_folder ? AT_REMOVEDIR : 0));
}

static void play_rename(struct game *game)
{
    static const unsigned kinds[] = {0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE};
    unsigned flags = kinds[game->size % ARRAY_SIZE(kinds)];
    int64_t served = client_rename(game->client, game->path, game->other, flags);
    agree(game, "rename", served,
          renameat2(game->model, game->path, game->model, game->other, flags));
}

static bool is_file(const struct game *game)
{
    struct stat status;
    return fstatat(game->model, game->path, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(status.st_mode);
}

static void play_link(struct game *game)
{
    if (!is_file(game))
        return;
    int64_t served = client_link(game->client, game->path, game->other);
    agree(game, "link", served, linkat(game->model, game->path, game->model, game->other, 0));
}

static void play_open(struct game *game)
{
    if (!is_file(game))
        return;
    close_fd(&game->open_fd);
    game->open_fd = openat(game->model, game->path, O_RDWR);
    game->open_node = client_find(game->client, game->path);
}

static void play_change(struct game *game)
{
    if (client_random(game->client, 3))
        play_open(game);
    struct client *client = game->client;
    int64_t node = game->open_node;
    int fd = game->open_fd;
    if (fd < 0)
        return;
    struct fuse_setattr_in set = {.size = game->offset % 2 ? game->offset : 0, .mode = game->mode};
    switch (client_random(client, 4)) {
    case 0:
        set.valid = FATTR_SIZE;
        assert_int_equal(client_set(client, node, set), ftruncate(fd, (off_t)set.size));
        break;
    case 1:
        set.valid = FATTR_MODE;
        assert_int_equal(client_set(client, node, set), fchmod(fd, set.mode));
        break;
    default:
        assert_int_equal(client_write(client, node, game->offset, game->data, game->size),
                         pwrite(fd, game->data, game->size, game->offset));
    }
}

static void play_forget(struct game *game)
{
    client_forget_all(game->client, (uint64_t)game->open_node);
}

static void compare_content(struct game *game, int64_t node, int fd)
{
    static char real[2 * FILE_MAX + 1];
    struct stat status;
    struct fuse_attr served = client_status(game->client, node);
    assert_int_equal(fstat(fd, &status), 0);
    assert_int_equal(served.mode, status.st_mode);
    assert_int_equal(served.nlink, status.st_nlink);
    assert_int_equal(served.size, status.st_size);
    assert_int_equal(client_read(game->client, node, 0, sizeof real), status.st_size);
    assert_int_equal(pread(fd, real, sizeof real, 0), status.st_size);
    assert_memory_equal(game->client->reply, real, (size_t)status.st_size);
}

static void compare_served(struct game *game, const char *path)
{
    struct client *client = game->client;
    char text[PATH_MAX];
    struct stat status;
    struct error err;
    int64_t node = client_find(client, path);
    assert_int_equal(host_status(game->model, path, &status), 0);
    if (S_ISLNK(status.st_mode)) {
        assert_int_equal(host_read_link(game->model, path, text), 0);
        assert_int_equal(client_call(client, FUSE_READLINK, (uint64_t)node, NULL, 0, NULL, 0),
                         strlen(text));
        assert_memory_equal(client->reply, text, strlen(text));
        return;
    }
    AUTO_CLOSE int fd = openat(game->model, *path ? path : ".", O_RDONLY);
    if (S_ISREG(status.st_mode)) {
        compare_content(game, node, fd);
        return;
    }
    AUTO_STRINGS struct strings real = {0}, served = {0};
    uint64_t position = 0;
    assert_int_equal(client_status(client, node).nlink, status.st_nlink);
    assert_int_equal(folder_list(fd, &real, &err), 0);
    client_list(client, node, &position, 400, SIZE_MAX, &served);
    strings_sort(&real);
    strings_sort(&served);
    assert_int_equal(served.count, real.count);
    for (size_t i = 0; i < real.count; i++) {
        assert_string_equal(served.items[i], real.items[i]);
        host_path_join(text, path, real.items[i]);
        compare_served(game, text);
    }
}

static void fill_both(struct game *game)
{
    const int folders[] = {game->model, game->client->top};
    for (size_t i = 0; i < 120; i++) {
        roll(game);
        mode_t type = i < 3 ? S_IFDIR : pick_type(game);
        for (size_t side = 0; side < ARRAY_SIZE(folders); side++) {
            if (make_real(game, folders[side], type) < 0 || !S_ISREG(type))
                continue;
            AUTO_CLOSE int fd = openat(folders[side], game->path, O_WRONLY);
            assert_int_equal(pwrite(fd, game->data, game->size, game->offset), game->size);
        }
    }
}

/* Applies all that is left, or else a random part of it. */
static void apply(struct game *game, bool all, bool live)
{
    AUTO_REVIEW struct review review = REVIEW_NONE;
    struct error err = {0};
    FILE *list = fopen("/dev/null", "we");
    struct apply_options options = {.quiet = true, .skip_conflicts = !all || live, .list = list};
    game->client->live = live;
    int result = client_review(game->client, &review, &err);
    for (size_t i = 0; i < review.count && !all; i++)
        review.items[i].named = client_random(game->client, 2);
    if (result < 0 || apply_review(&review, &options, &err) != 0)
        fail_msg("seed %" PRIu64 ": apply: %s", game->seed, err.text);
    fclose(list);
}

#define SURVEY                                                                                     \
    "survey() (cd $1; find . -mindepth 1 -printf '%%p %%y %%m %%l\\0' | sort -z | cksum); "

static void play(struct game *game)
{
    static void (*const moves[])(struct game *) = {
        play_make,   play_make, play_remove, play_remove, play_rename, play_rename,
        play_rename, play_link, play_change, play_change, play_open,   play_forget,
    };
    struct client *client = game->client;
    bool applies_early = game->seed % 3 == 0; /* while the guest runs */
    fill_both(game);
    client_shell(client, "cp -a . ../before");
    client_start(client);
    /* Short games leave most of the host's tree unseen, which long ones would not test. */
    for (uint64_t left = 1 + client_random(client, STEPS); left > 0; left--) {
        roll(game);
        moves[client_random(client, ARRAY_SIZE(moves))](game);
        if (applies_early && client_random(client, 40) == 0) {
            /* A host file with no name left can be read only until its removal is applied. */
            close_fd(&game->open_fd);
            apply(game, client_random(client, 2), true);
        }
    }
    compare_served(game, "");
    if (game->open_fd >= 0)
        compare_content(game, game->open_node, game->open_fd);
    if (!applies_early)
        client_shell(client, SURVEY "diff -r --no-dereference . ../before; "
                                    "[ \"$(survey .)\" = \"$(survey ../before)\" ]");
    for (uint64_t parts = client_random(client, 3); parts > 0; parts--)
        apply(game, false, false);
    apply(game, true, false);
    client_shell(client,
                 SURVEY "diff -r --no-dereference . ../model; "
                        "[ \"$(survey .)\" = \"$(survey ../model)\" ]; "
                        "[ ! -e %s/stage ] # seed %" PRIu64,
                 client->record.path, game->seed);
}

static uint64_t setting(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : fallback;
}

static void the_server_and_then_apply_match_a_real_folder(void **state)
{
    uint64_t first = setting("SCANT_TEST_SEED", 1);
    for (uint64_t seed = first; seed < first + setting("SCANT_TEST_SEEDS", SEEDS); seed++) {
        struct error err;
        client_setup(state);
        struct game game = {*state, seed, .open_fd = -1};
        game.client->random = seed << 32;
        game.model = folder_make(game.client->top, "../model", &err);
        play(&game);
        close_fd(&game.model);
        close_fd(&game.open_fd);
        assert_int_equal(client_teardown(state), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_server_and_then_apply_match_a_real_folder)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
