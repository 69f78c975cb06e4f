/* Words travel in a file in memory, so that a message is one small packet whatever it holds. */
#include "protocol/control.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/text.h"

void control_message_free(struct control_message *message)
{
    strings_free(&message->words);
    message_fds_close(&message->fds);
}

static int store_words(const struct strings *words, uint64_t *size, struct error *err)
{
    AUTO_BUFFER struct buffer body = {0};
    for (size_t i = 0; i < words->count; i++)
        buffer_add(&body, words->items[i], strlen(words->items[i]) + 1);
    if (body.failed || words->failed)
        return fail_memory(err);
    if ((*size = body.size) > CONTROL_WORDS_MAX)
        return fail(err, "the request is larger than %s. Pass the data in a file or on stdin",
                    text_size(CONTROL_WORDS_MAX).text);
    AUTO_CLOSE int file = memfd_create("scant-words", MFD_CLOEXEC);
    if (file < 0 || write_full(file, body.data, body.size) < 0)
        return fail_errno(err, "store a message");
    return take_fd(&file);
}

int control_send(int socket, const struct control_message *message, struct error *err)
{
    struct control_header header = message->header;
    struct message_fds fds = message->fds;
    AUTO_CLOSE int words = -1;
    header.version = CONTROL_VERSION;
    if (message->words.count > 0 || message->words.failed) {
        if ((words = store_words(&message->words, &header.words_size, err)) < 0)
            return -1;
        fds.fds[fds.count++] = words;
    }
    if (message_send(socket, &header, sizeof header, &fds, MSG_DONTWAIT) == 0)
        return 0;
    errno = errno == EPIPE ? ECONNRESET : errno;
    return fail_errno(err, "write to the control socket");
}

int control_send_text(int socket, enum control_type type, const char *text, struct error *err)
{
    AUTO_CONTROL struct control_message message = {.header.type = type};
    strings_add(&message.words, text);
    return control_send(socket, &message, err);
}

static int load_words(struct control_message *message, struct error *err)
{
    size_t size = message->header.words_size;
    AUTO_CLOSE int file = message->fds.count ? message->fds.fds[--message->fds.count] : -1;
    AUTO_FREE char *body = size <= CONTROL_WORDS_MAX ? malloc(size) : NULL;
    if (!body || pread_full(file, body, size, 0) != (ssize_t)size || body[size - 1] != '\0')
        return fail(err, "a message on the control socket cannot be read");
    for (const char *word = body; word < body + size; word += strlen(word) + 1)
        strings_add(&message->words, word);
    return message->words.failed ? fail_memory(err) : 0;
}

int control_receive(int socket, struct control_message *message, struct error *err)
{
    struct control_header *header = &message->header;
    ssize_t size = message_receive(socket, header, sizeof *header, &message->fds, 0);
    /* A peer that closes with messages unread shows as a reset first, ahead of what it sent. */
    if (size < 0 && errno == ECONNRESET)
        size = message_receive(socket, header, sizeof *header, &message->fds, 0);
    if (size == 0)
        errno = ECONNRESET;
    if (size <= 0)
        return fail_errno(err, "read from the control socket");
    if (size != sizeof *header || header->version != CONTROL_VERSION)
        return fail(err, "this run belongs to another version of scant. Use that one");
    return header->words_size ? load_words(message, err) : 0;
}

int control_ask(int socket, const struct control_message *request, struct control_message *answer,
                struct error *err)
{
    /* A supervisor that refuses a connection may have answered and closed it already. */
    if ((request && control_send(socket, request, err) < 0 && err->code != ECONNRESET) ||
        control_receive(socket, answer, err) < 0)
        return -1;
    if (answer->header.type == CONTROL_DONE)
        return 0;
    return fail(err, "%s", answer->words.count ? answer->words.items[0] : "it was refused");
}

/* By way of the open folder, since its path may be longer than an address can be. */
static struct sockaddr_un address_of(const struct record *record)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" RECORD_SOCKET,
             record->dir);
    return address;
}

int control_listen(const struct record *record, struct error *err)
{
    struct sockaddr_un address = address_of(record);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        fchmodat(record->dir, RECORD_SOCKET, 0600, 0) < 0 || listen(fd, SOMAXCONN) < 0)
        return fail_errno(err, "make the control socket in %s", record->path);
    return take_fd(&fd);
}

static bool is_suspended(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    struct process_facts facts;
    struct error ignored;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           process_describe(peer.pid, &facts, &ignored) == 0 && facts.is_suspended;
}

int control_connect(const struct record *record, struct error *err)
{
    struct sockaddr_un address = address_of(record);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0 ||
        TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) < 0) {
        errno = errno == ECONNREFUSED ? ENOENT : errno;
        return fail_errno(err, "reach run %.*s", RECORD_SHORT_ID, record->id);
    }
    if (is_suspended(fd))
        return fail(err, "run %.*s is suspended, so it cannot answer. Use fg or bg in its shell",
                    RECORD_SHORT_ID, record->id);
    return take_fd(&fd);
}

int control_pause(const struct record *record, struct error *err)
{
    AUTO_CLOSE int fd = control_connect(record, err);
    AUTO_CONTROL struct control_message answer = {0};
    struct control_message request = {.header.type = CONTROL_PAUSE};
    if (fd >= 0 && control_ask(fd, &request, &answer, err) == 0)
        return take_fd(&fd);
    err->code = err->code == ECONNRESET ? ENOENT : err->code;
    return -1;
}

void control_split_words(const struct control_message *message, struct strings *words,
                         struct strings *secrets)
{
    for (size_t i = 0; i < message->words.count; i++)
        strings_add(i < message->header.number ? words : secrets, message->words.items[i]);
}

int control_call(const struct record *record, const struct control_message *request,
                 struct control_message *answer, struct error *err)
{
    AUTO_CLOSE int socket = control_connect(record, err);
    if (socket < 0 || control_ask(socket, request, answer, err) < 0)
        return fail_within(err, "run %.*s", RECORD_SHORT_ID, record->id);
    return 0;
}

int control_add_plan(struct control_message *message, const struct plan *plan, struct error *err)
{
    AUTO_STRINGS struct strings secrets = {0};
    if (plan_write(plan, &message->words, &secrets, err) < 0)
        return -1;
    message->header.number = (uint32_t)message->words.count;
    for (size_t i = 0; i < secrets.count; i++)
        strings_add(&message->words, secrets.items[i]);
    return 0;
}
