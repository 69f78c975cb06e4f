/* Puts a decoy in the output down to the program that opened its file. The host can see the value
 * before the guest has said who that was, so each waits a moment of the log's time. */
#include <stdio.h>

#include "base/memory.h"
#include "report/draft.h"

#define GUEST_LAG_SECONDS 1
#define WAITING_MAX 64

/* While a value waits, the file's own tool does not take the blame from a stranger. */
void printed_note_opener(struct draft *draft, const cJSON *event)
{
    struct memo *opener = draft_memo(draft, true, "opener %s", json_text(event, "decoy", ""));
    if (!opener ||
        (opener->flag && json_flag(event, "expected") && cJSON_GetArraySize(draft->printed)))
        return;
    opener->program = program_of(event);
    opener->flag = !json_flag(event, "expected");
}

void printed_add(struct draft *draft, const cJSON *event)
{
    cJSON *item = cJSON_CreateObject();
    json_set_number(item, "at", draft->now);
    draft_copy(draft, item, event, (const char *const[]){"decoy", "encoding", "in", NULL});
    if (!draft->printed)
        draft->printed = cJSON_CreateArray();
    draft->failed |= !cJSON_AddItemToArray(draft->printed, item);
}

void printed_judge(struct draft *draft, bool is_end)
{
    double now = draft->now;
    for (cJSON *first; (first = cJSON_GetArrayItem(draft->printed, 0));) {
        if (!is_end && json_number(first, "at", 0) + GUEST_LAG_SECONDS > now &&
            cJSON_GetArraySize(draft->printed) <= WAITING_MAX)
            break;
        AUTO_JSON cJSON *item = cJSON_DetachItemViaPointer(draft->printed, first);
        const char *decoy = json_text(item, "decoy", ""), *place = json_text(item, "in", ""),
                   *encoding = json_text(item, "encoding", "");
        const struct memo *opener = draft_memo(draft, false, "opener %s", decoy);
        char act[REPORT_TEXT_MAX];
        snprintf(act, sizeof act, "%s in %s", decoy, place);
        draft->now = json_number(item, "at", 0);
        findings_add(draft,
                     (struct sighting){RULE_DECOY_PRINTED, level_of_copy(decoy, encoding), true,
                                       opener ? opener->program : 0, place, .act = act},
                     "%s (%s)", decoy, encoding);
    }
    draft->now = now;
}
