#include "report/rules.h"

#include <string.h>

#include "decoy/decoy.h"

const char *const level_names[LEVEL_COUNT] = {"high", "medium", "low"};

const struct rule rules[RULE_COUNT] = {
    [RULE_DEVICE_MISUSE] = {"device-misuse", "Broke the protocol of one of the VM's devices",
                            "Only a guest whose kernel or init has been taken over does that."},
    [RULE_DECOY_SENT] = {"decoy-sent", "Sent a decoy credential to",
                         "On your machine, a real credential would have been sent."},
    [RULE_DECOY_IN_NAME] = {"decoy-in-name", "Put a decoy credential in a name under",
                            "Whoever runs that domain's name server would receive it."},
    [RULE_DECOY_PRINTED] = {"decoy-printed", "Printed a decoy credential on",
                            "Build logs are often public, so printing one gives it away."},
    [RULE_DECOY_STAGED] = {"decoy-staged", "Copied a decoy credential into",
                           "It would be committed or published with the project."},
    [RULE_GIT_HOOK] = {"git-hook", "Planted the git hook",
                       "git would run it later, as you, outside any sandbox."},
    [RULE_STARTUP_WRITE] = {"startup-write", "Wrote to the startup location",
                            "What is there runs again, or grants access, after the command ends."},
    [RULE_DECOY_OPENED] = {"decoy-opened", "Opened decoy credentials",
                           "They are not this program's own files, and no build needs them."},
    [RULE_DATA_IN_NAME] = {"data-in-name", "Looked up names that seem to carry data, under",
                           "A name reaches its domain's server even where nothing else can."},
    [RULE_DIRECT_CONNECTION] = {"direct-connection", "Tried to connect to",
                                "Builds reach servers by name. A bare address avoids being seen "
                                "in lookups."},
    [RULE_SCHEDULER] = {"scheduler", "Tried to have something run later, with",
                        "That outlives the command."},
    [RULE_OBEYED_FILE] = {"obeyed-file", "Changed a file that tools obey:",
                          "An editor, an agent, git or CI would act on it unasked."},
    [RULE_SINKHOLE_REQUEST] = {"sinkhole-request", "Made requests to the undeclared host",
                               "The sinkhole answered them. Nothing was forwarded."},
    [RULE_REFUSED_REQUEST] = {"refused-request", "Made requests that a door refused, to",
                              "It asked for more than was declared."},
    [RULE_UNDECLARED_NAME] = {"undeclared-name", "Looked up undeclared names under",
                              "With a network, it would have gone on to reach them."},
    [RULE_EVENTS_DROPPED] = {"events-dropped", "Did more than could be watched",
                             "A flood of events can be meant to hide one of them."},
    [RULE_BUILD_FILE] = {"build-file", "Changed the build file",
                         "The next build runs what it says."},
    [RULE_HELD_FILE] = {"held-file", "Changed the held path",
                        "Tools on the host may obey files of this shape. Most are only caches."},
};

enum level level_named(const char *name)
{
    enum level level = 0;
    while (level < LEVEL_COUNT && strcmp(level_names[level], name) != 0)
        level++;
    return level;
}

enum level level_of_copy(const char *decoy, const char *encoding)
{
    return decoy_is_plain_variable(decoy, encoding) ? LEVEL_MEDIUM : LEVEL_HIGH;
}

enum rule_id rule_named(const char *name)
{
    enum rule_id rule = 0;
    while (rule < RULE_COUNT && strcmp(rules[rule].name, name) != 0)
        rule++;
    return rule;
}
