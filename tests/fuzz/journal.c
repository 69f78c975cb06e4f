/* A stage as a VMM that was taken over might forge it, on its whole way into the workspace. The
 * input is a byte of options and a list of records, which get good checksums here. */
#include "tree.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "review/policy.h"
#include "review/transaction.h"
#include "stage/journal.h"
#include "stage/table.h"

#define NODES_MAX 16
#define RECORD_FOLDER "record"

static int watcher;
static char workspace[PATH_MAX];
static char host_paths[NODES_MAX][PATH_MAX];

void fuzz_setup(void)
{
    watcher = tree_watch_outside();
    snprintf(workspace, sizeof workspace, "%s/" TREE_WORKSPACE, getenv("HOME"));
}

static void add_raw_record(struct buffer *journal, struct input *in)
{
    struct {
        uint16_t type, size;
        uint32_t present, body_check, header_check;
    } header = {(uint16_t)input_number(in, 1)};
    header.present = (uint32_t)input_edgy(in);
    header.size = (uint16_t)input_edgy(in);
    struct input body = input_part(in, header.size);
    header.body_check = (uint32_t)table_hash_bytes(0, body.data, body.size);
    header.header_check = (uint32_t)table_hash_bytes(0, &header, sizeof header - sizeof(uint32_t));
    buffer_add(journal, &header, sizeof header);
    buffer_add(journal, body.data, body.size);
}

/* Each letter is a field that the input gives: node, folder, text, the same three of the other name
 * in capitals, a mode, and the host's state. */
static const char *const layouts[] = {
    [JOURNAL_START] = "mt",     [JOURNAL_HOST] = "nfts",   [JOURNAL_NEW] = "nmt",
    [JOURNAL_NAME_SET] = "nft", [JOURNAL_MOVE] = "nftNFT", [JOURNAL_MODE] = "nm",
    [JOURNAL_CONTENT] = "n",    [JOURNAL_DROP] = "n",      [JOURNAL_CHANGE] = "nmtTs",
    [JOURNAL_END] = "m",
};

/* With a mode of 0 the state is the true one, or nothing would get past the check for conflicts. */
static struct host_state take_state(int top, const struct journal_record *record, struct input *in)
{
    struct stat status = {.st_mode = tree_mode(in)};
    char path[PATH_MAX];
    if (host_path_join(path, host_paths[record->folder], record->text) < 0)
        return (struct host_state){0};
    memcpy(host_paths[record->node], path, strlen(path) + 1);
    if (!(status.st_mode & S_IFMT))
        host_status(top, path, &status);
    return host_state_of(&status);
}

/* Returns its type. */
static enum journal_type add_record(struct buffer *journal, int top, struct input *in)
{
    struct journal_record record = {input_choice(in, ARRAY_SIZE(layouts))};
    if (!record.type) {
        add_raw_record(journal, in);
        return record.type;
    }
    for (const char *field = layouts[record.type]; *field; field++) {
        if (*field == 't' || *field == 'T')
            *(*field == 't' ? &record.text : &record.other_text) = tree_name(in);
        else if (*field == 'm')
            record.number = record.type == JOURNAL_END ? input_edgy(in) : tree_mode(in);
        else if (*field == 's')
            record.state = take_state(top, &record, in);
        else
            *(*field == 'n'   ? &record.node
              : *field == 'f' ? &record.folder
              : *field == 'N' ? &record.other_node
                              : &record.other_folder) = input_choice(in, NODES_MAX);
    }
    journal_encode(journal, &record);
    return record.type;
}

/* Of the content files, the first few exist, and one is a symlink that leads outside. */
static void forge_stage(struct review *review, struct input *in, unsigned options)
{
    AUTO_CLOSE int top = tree_make();
    AUTO_BUFFER struct buffer journal = {0};
    review->record.dir = scratch_folder(RECORD_FOLDER);
    review->stage = scratch_folder(RECORD_FOLDER "/" RECORD_STAGE);
    scratch_write(RECORD_FOLDER "/" RECORD_STAGE "/2", "two\n", 4);
    scratch_write(RECORD_FOLDER "/" RECORD_STAGE "/3", "top\n", 4);
    require(symlinkat("../../outside/f", review->stage, "4") == 0);
    for (size_t i = 0; i < NODES_MAX; i++)
        host_paths[i][0] = '\0';
    if (options != 0xff)
        journal_encode_start(&journal);
    while (in->size > 0) {
        if (add_record(&journal, top, in) != JOURNAL_END || options & 1)
            continue;
        /* A list before a journal is of what was applied while the guest ran. */
        scratch_write(RECORD_FOLDER "/" REVIEW_APPLIED, journal.data, journal.size);
        buffer_resize(&journal, 0);
        journal_encode_start(&journal);
    }
    scratch_write(options & 1 ? RECORD_FOLDER "/" REVIEW_PENDING
                              : RECORD_FOLDER "/" RECORD_STAGE "/" JOURNAL_NAME,
                  journal.data, journal.size);
}

void fuzz_one(struct input *in)
{
    AUTO_REVIEW struct review review = REVIEW_NONE;
    struct error err = {0};
    struct stat status;
    unsigned options = input_choice(in, 256);
    bool allows_all = options & 2;
    forge_stage(&review, in, options);
    review.workspace = workspace;
    review.take_ignored = true;
    review.live = options & 4;
    review.record.path = strdup(RECORD_FOLDER);
    review.record.json = cJSON_Parse("{\"hide\": [\"" TREE_HIDDEN "\"]}");
    struct strings allowed = {(char *[]){"*", NULL}, allows_all};
    if (review_load(&review, &err) == 0 && policy_judge(&review, &allowed, &err) == 0) {
        for (size_t i = 0; i < review.count; i++)
            require(host_path_is_valid(review.items[i].change->path));
        review_select(&review);
        if (review_settle(&review) == 0 && transaction_run(&review, &err) < 0)
            require(err.text[0]);
    } else {
        require(err.text[0]);
    }
    tree_require_untouched(watcher);
    require(allows_all || lstat(TREE_WORKSPACE "/.env", &status) < 0);
    require(allows_all || lstat(TREE_WORKSPACE "/AGENTS.md", &status) < 0 ||
            S_ISDIR(status.st_mode));
    require(lstat(TREE_WORKSPACE "/" TREE_HIDDEN, &status) == 0 && S_ISREG(status.st_mode) &&
            status.st_size == sizeof TREE_SECRET);
    require(lstat(TREE_WORKSPACE "/a", &status) < 0 || !(status.st_mode & (S_ISUID | S_ISGID)));
}
