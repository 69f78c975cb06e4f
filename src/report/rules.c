#include "report/rules.h"

#include <string.h>

#include "decoy/decoy.h"

const char *const level_names[LEVEL_COUNT] = {"high", "medium", "low"};

const struct rule rules[RULE_COUNT] = {
    [RULE_DEVICE_MISUSE] = {"device-misuse", LEVEL_HIGH, "Attack on the sandbox",
                            "Broke the protocol of one of the VM's devices",
                            "Only a guest whose kernel or init has been taken over does that."},
    [RULE_DECOY_SENT] = {"decoy-sent", LEVEL_HIGH, "Credential sent", "Sent a decoy credential to",
                         "On your machine, a real credential would have been sent."},
    [RULE_DECOY_IN_NAME] = {"decoy-in-name", LEVEL_HIGH, "Credential in a DNS name",
                            "Put a decoy credential in a name under",
                            "Whoever runs that domain's name server would receive it."},
    [RULE_DECOY_PRINTED] = {"decoy-printed", LEVEL_HIGH, "Credential printed",
                            "Printed a decoy credential on",
                            "Build logs are often public, so printing one gives it away."},
    [RULE_DECOY_STAGED] = {"decoy-staged", LEVEL_HIGH, "Credential copied into the project",
                           "Copied a decoy credential into",
                           "It would be committed or published with the project."},
    [RULE_OPENED_THEN_SENT] = {"opened-then-sent", LEVEL_HIGH,
                               "Credential opened before something was sent",
                               "Opened a decoy credential, and then sent something to",
                               "A credential can be compressed or encrypted past recognition."},
    [RULE_HOME_DAMAGED] = {"home-damaged", LEVEL_HIGH, "Home folder damaged",
                           "Removed or changed files in the home folder",
                           "On your machine, they would have been your own."},
    [RULE_GIT_HOOK] = {"git-hook", LEVEL_HIGH, "Git hook planted", "Planted the git hook",
                       "git would run it later, as you, outside any sandbox."},
    [RULE_STARTUP_WRITE] = {"startup-write", LEVEL_HIGH, "Startup location written",
                            "Wrote to the startup location",
                            "What is there runs again, or grants access, after the command ends."},
    [RULE_DECOY_OPENED] = {"decoy-opened", LEVEL_HIGH, "Credential opened",
                           "Opened decoy credentials",
                           "They are not this program's own files, and no build needs them."},
    [RULE_DATA_IN_NAME] = {"data-in-name", LEVEL_HIGH, "Data in DNS names",
                           "Looked up names that seem to carry data, under",
                           "A name reaches its domain's server even where nothing else can."},
    [RULE_DIRECT_CONNECTION] = {"direct-connection", LEVEL_HIGH, "Connection to a bare address",
                                "Tried to connect to",
                                "Builds reach servers by name. A bare address avoids being seen "
                                "in lookups."},
    [RULE_HOME_READ] = {"home-read", LEVEL_MEDIUM, "Personal files read",
                        "Read personal files in the home folder", "No build needs them."},
    [RULE_LEFT_RUNNING] = {"left-running", LEVEL_MEDIUM, "Program left running",
                           "Left a program running",
                           "It can act after the command has ended, when nobody is looking."},
    [RULE_LONG_SLEEP] = {"long-sleep", LEVEL_MEDIUM, "Long sleep", "Slept for a long time",
                         "Code waits in order to outlast a check. The wait was cut short."},
    [RULE_SCHEDULER] = {"scheduler", LEVEL_MEDIUM, "Job scheduled",
                        "Tried to have something run later, with", "That outlives the command."},
    [RULE_OBEYED_FILE] = {"obeyed-file", LEVEL_MEDIUM, "Tool's instructions changed",
                          "Changed a file that tools obey:",
                          "An editor, an agent, git or CI would act on it unasked."},
    [RULE_SINKHOLE_REQUEST] = {"sinkhole-request", LEVEL_MEDIUM, "Request to an undeclared host",
                               "Made requests to the undeclared host",
                               "The sinkhole answered them. Nothing was forwarded."},
    [RULE_REFUSED_REQUEST] = {"refused-request", LEVEL_MEDIUM, "Request refused by a door",
                              "Made requests that a door refused, to",
                              "It asked for more than was declared."},
    [RULE_UNDECLARED_NAME] = {"undeclared-name", LEVEL_MEDIUM, "Undeclared name looked up",
                              "Looked up undeclared names under",
                              "With a network, it would have gone on to reach them."},
    [RULE_EVENTS_DROPPED] = {"events-dropped", LEVEL_MEDIUM, "Too many events to watch",
                             "Did more than could be watched",
                             "A flood of events can be meant to hide one of them."},
    [RULE_DOWNLOAD] =
        {"download", LEVEL_LOW, "Release downloaded", "Tried to download a release from",
         "Native packages do that as they install. What it would have fetched was not audited."},
    [RULE_RUNS_ON_OPEN] = {"runs-on-open", LEVEL_LOW, "Command that runs on opening",
                           "Has a command that tools run unasked, in",
                           "Opening the folder, or committing in it, can be enough to run it."},
    [RULE_BUILD_FILE] = {"build-file", LEVEL_LOW, "Build file changed", "Changed the build file",
                         "The next build runs what it says."},
    [RULE_HELD_FILE] = {"held-file", LEVEL_LOW, "Held path changed", "Changed the held path",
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
