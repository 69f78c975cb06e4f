/* The control socket, a written plan, and the parcels of `scant cp`. After a byte that chooses one,
 * the input is a header and its words; or edits to a plan; or parcels. An edit is a byte that
 * counts words to keep, a byte that chooses a new value, a new word, a new secret or a removal, and
 * a line.
 */
#include "fuzz.h"

#include <sys/stat.h>
#include <unistd.h>

#include "plan/door.h"
#include "plan/draft.h"
#include "protocol/control.h"
#include "protocol/parcel.h"

static void receive(struct input *in)
{
    AUTO_CONTROL struct control_message message = {0};
    struct input head = input_part(in, sizeof message.header);
    AUTO_CLOSE int ours = -1, theirs = -1, words = scratch_file(in->data, in->size);
    require(message_pair(&ours, &theirs) == 0 &&
            message_send(theirs, head.data, head.size, &(struct message_fds){{words}, in->size > 0},
                         0) == 0);
    AUTO_STRINGS struct strings first = {0}, secrets = {0};
    if (control_receive(ours, &message, &(struct error){0}) == 0)
        control_split_words(&message, &first, &secrets);
    require(first.count + secrets.count <= message.words.count);
}

/* Written afresh, so that the inputs start from a plan that loads whatever its form becomes. */
static struct strings sound_words, sound_secrets;

void fuzz_setup(void)
{
    struct error err;
    AUTO_PLAN_VALUES struct plan draft = {.image = strdup("base")};
    strings_add(&draft.environment, "A=b");
    require(door_list_add(&draft.doors, "GET https://a.test/v1,rate=1/s", NULL, &err) == 0 &&
            door_list_add(&draft.ask.allowed, "tcp://b.test:1", NULL, &err) == 0 &&
            plan_write(&draft, &sound_words, &sound_secrets, &err) == 0);
}

static void load(struct input *in)
{
    AUTO_STRINGS struct strings words = {0}, secrets = {0};
    AUTO_PLAN_VALUES struct plan copy = {0};
    struct error err;
    bool is_sound = in->size == 0;
    for (size_t i = 0; i < sound_secrets.count; i++)
        strings_add(&secrets, sound_secrets.items[i]);
    size_t next = 0;
    while (in->size > 0) {
        for (size_t kept = input_choice(in, 256); kept > 0 && next < sound_words.count; kept--)
            strings_add(&words, sound_words.items[next++]);
        size_t edit = input_choice(in, 4);
        AUTO_FREE char *text = input_text(in, '\n');
        const char *word = next < sound_words.count ? sound_words.items[next] : "";
        if (edit == 0)
            strings_printf(&words, "%.*s=%s", (int)strcspn(word, "="), word, text);
        else if (edit < 3)
            strings_add(edit == 1 ? &words : &secrets, text);
        next += edit == 0 || edit == 3;
    }
    while (next < sound_words.count)
        strings_add(&words, sound_words.items[next++]);
    AUTO_PLAN const struct plan *plan = plan_load(&words, &secrets, &err);
    require(plan ? plan_copy(&copy, plan, &err) == 0 : !is_sound);
}

static void unpack(struct input *in)
{
    AUTO_CLOSE int stream = scratch_file(in->data, in->size), content = scratch_file("", 0);
    struct parcel_entry entry;
    struct error err;
    while (parcel_next(stream, &entry, &err) > 0 &&
           (!S_ISREG(entry.mode) || parcel_copy(stream, content, entry.size, &err) == 0))
        require(strlen(entry.path) < sizeof entry.path &&
                strlen(entry.target) < sizeof entry.target);
}

void fuzz_one(struct input *in)
{
    static void (*const parts[])(struct input *) = {receive, load, unpack};
    parts[input_choice(in, ARRAY_SIZE(parts))](in);
}
