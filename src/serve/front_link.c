#include "serve/front.h"

#include "base/fd.h"
#include <strings.h>

void command_close(struct command *command)
{
    close_fd(&command->socket);
    for (int i = 0; i < 3; i++)
        close_fd(&command->streams[i]);
}

int link_call(const struct exchange *exchange, struct control_header header, char *const *words,
              cJSON **result, struct command *command, struct error *err)
{
    AUTO_CONTROL struct control_message call = {header}, answer = {0};
    AUTO_CLOSE int ours = -1, theirs = -1;
    enum form form = exchange->route->form;
    const char *key = front_header(exchange, "X-API-Key"),
               *bearer = front_header(exchange, "Authorization");
    strings_add(&call.words, form != FORM_API                                 ? ""
                             : *key || strncasecmp(bearer, "Bearer ", 7) != 0 ? key
                                                                              : bearer + 7);
    strings_add(&call.words,
                form == FORM_API
                    ? ""
                    : front_header(exchange, form == FORM_PORT ? "E2b-Traffic-Access-Token"
                                                               : "X-Access-Token"));
    strings_add(&call.words, exchange->id);
    for (; words && *words; words++)
        strings_add(&call.words, *words);
    if (message_pair(&ours, &theirs) < 0 || control_send(ours, &call, err) < 0 ||
        message_send(FRONT_FD_LINK, "", 1, &(struct message_fds){{theirs}, 1}, 0) < 0)
        return refuse(err, 503, "the server has no room for this request");
    close_fd(&theirs);
    if (control_ask(ours, NULL, &answer, err) < 0)
        return err->code = answer.header.number ? (int)answer.header.number : 503, -1;
    if (result && !(*result = cJSON_Parse(answer.words.count ? answer.words.items[0] : "")))
        return fail_memory(err);
    for (int i = 0; command && i < 4; i++)
        *(i < 3 ? &command->streams[i] : &command->socket) = take_fd(&answer.fds.fds[i]);
    return 0;
}
