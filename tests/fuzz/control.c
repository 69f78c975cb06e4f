/* The control socket, a written plan, and the parcels of `scant cp`. After a byte that chooses one,
 * the input is a header and its words; or a plan's words, an empty one and its secrets; or parcels.
 */
#include "fuzz.h"

#include <sys/stat.h>
#include <unistd.h>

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

static void load(struct input *in)
{
    AUTO_STRINGS struct strings words = {0}, secrets = {0};
    AUTO_PLAN_VALUES struct plan copy = {0};
    struct error err;
    for (struct strings *list = &words; in->size > 0;) {
        AUTO_FREE char *word = input_text(in, '\n');
        if (*word)
            strings_add(list, word);
        else
            list = &secrets;
    }
    AUTO_PLAN const struct plan *plan = plan_load(&words, &secrets, &err);
    require(!plan || plan_copy(&copy, plan, &err) == 0);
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
