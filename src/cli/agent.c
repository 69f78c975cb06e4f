/* `scant agent`: `scant run`, with the needs and the settings of one coding agent filled in. */
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "cli/command.h"
#include "cli/unattended.h"
#include "guest_protocol.h"
#include "plan/manifest.h"

#define TIMEOUT "2h"
#define MEMORY "4G"

/* Lists of pairs end with NULL. */
struct agent_preset {
    const char *name, *package;
    const char *needs[12]; /* pairs of a need and its value */
    const char *files[6];  /* pairs of a path and its content; a --copy to that path wins */
    const char *flag;      /* goes before the user's arguments; may be NULL */
};

static const char *const common_needs[] = {
    "tool",    "git",   "tool",   "bash", "env", "SHELL=/bin/bash",
    "timeout", TIMEOUT, "memory", MEMORY, NULL,
};

/* The VM is the sandbox, so each is told to ask nothing and to leave its own off. Claude Code knows
 * an approved key by its last 20 characters, which here are those of the doors' placeholder. */
static const struct agent_preset presets[] = {
    {"claude",
     "@anthropic-ai/claude-code",
     {"door", "anthropic", "env", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "env",
      "IS_SANDBOX=1"},
     {"~/.claude.json",
      "{\"hasCompletedOnboarding\": true,\n"
      " \"customApiKeyResponses\": {\"approved\": [\"door-adds-the-secret\"]},\n"
      " \"projects\": {\"" GUEST_WORKSPACE "\": {\"hasTrustDialogAccepted\": true}}}\n",
      "~/.claude/settings.json", "{\"skipDangerousModePermissionPrompt\": true}\n"},
     "--dangerously-skip-permissions"},
    {"codex",
     "@openai/codex",
     {"door", "openai"},
     {"/etc/codex/config.toml", "approval_policy = \"never\"\n"
                                "sandbox_mode = \"danger-full-access\"\n"
                                "check_for_update_on_startup = false\n"
                                "model_provider = \"door\"\n"
                                "analytics.enabled = false\n"
                                "feedback.enabled = false\n"
                                "features.plugins = false\n"
                                "projects.\"" GUEST_WORKSPACE "\".trust_level = \"trusted\"\n"
                                "[model_providers.door]\n"
                                "name = \"OpenAI\"\n"
                                "base_url = \"https://api.openai.com/v1\"\n"
                                "env_key = \"OPENAI_API_KEY\"\n"}},
    {"gemini",
     "@google/gemini-cli",
     {"door", "gemini", "env", "GEMINI_CLI_TRUST_WORKSPACE=true"},
     {"~/.gemini/settings.json",
      "{\"security\": {\"auth\": {\"selectedType\": \"gemini-api-key\"}},\n"
      " \"general\": {\"enableAutoUpdate\": false, \"enableAutoUpdateNotification\": false},\n"
      " \"privacy\": {\"usageStatisticsEnabled\": false},\n"
      " \"telemetry\": {\"enabled\": false}}\n"},
     "--approval-mode=yolo"},
};

static const struct agent_preset *find_preset(const char *name, struct error *err)
{
    AUTO_BUFFER struct buffer names = {0};
    for (size_t i = 0; i < ARRAY_SIZE(presets); i++) {
        if (name && strcmp(presets[i].name, name) == 0)
            return &presets[i];
        buffer_printf(&names, "%s%s", i ? ", " : "", presets[i].name);
    }
    error_set(err, "name one of the agents %s. Any other runs with `scant run --tool NAME`",
              buffer_text(&names));
    return NULL;
}

static int set_needs(struct plan *plan, const char *const *pairs, struct error *err)
{
    for (; *pairs; pairs += 2)
        if (plan_set(plan, pairs[0], pairs[1], NULL, err) < 0)
            return -1;
    return 0;
}

static int set_given(struct plan *plan, const struct option_given *given, bool manifests,
                     struct error *err)
{
    const char *name = given->spec->name;
    if (manifests)
        return strcmp(name, "manifest") == 0 ? manifest_load(plan, given->value, err) : 0;
    if (plan_has_need(name) && plan_set(plan, name, given->value, NULL, err) < 0)
        return fail_within(err, "--%s", name);
    return 0;
}

/* The preset comes first, so that a manifest can narrow it as well as a flag can. */
static int make_plan(struct plan *plan, const struct agent_preset *preset,
                     const struct arguments *arguments, struct error *err)
{
    AUTO_FREE char *program = program_find(preset->name);
    if (!program)
        return fail(err, "%s is not on this host's PATH. Install it, as with: npm install -g %s",
                    preset->name, preset->package);
    plan_init(plan);
    if (plan_set(plan, "tool", preset->name, NULL, err) < 0 ||
        set_needs(plan, common_needs, err) < 0 || set_needs(plan, preset->needs, err) < 0)
        return -1;
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < arguments->option_count; i++)
            if (set_given(plan, &arguments->options[i], pass == 0, err) < 0)
                return -1;
    return plan_finish(plan, err);
}

static int run(const struct arguments *arguments, struct error *err)
{
    const struct agent_preset *preset =
        find_preset(arguments->words_before_dashes > 0 ? arguments->words[0] : NULL, err);
    if (!preset)
        return -1;
    AUTO_STRINGS struct strings command = {0};
    strings_add(&command, preset->name);
    if (preset->flag)
        strings_add(&command, preset->flag);
    for (size_t i = 1; i < arguments->word_count; i++)
        strings_add(&command, arguments->words[i]);
    if (command.failed)
        return fail_memory(err);
    AUTO_PLAN struct plan plan = {0};
    bool planned = make_plan(&plan, preset, arguments, err) == 0;
    return unattended_run(planned ? &plan : NULL, command.items, preset->files, arguments, err);
}

const struct command command_agent = {
    .name = "agent",
    .usage = "claude|codex|gemini [NEEDS] [-- ARG...]",
    .summary = "run a coding agent in a new VM, with its API key kept outside",
    .details = "Adds the host's installed agent, git and bash as tools, the provider's door, "
               "settings that\nturn off prompts and telemetry, --timeout " TIMEOUT
               " and --memory " MEMORY ". Needs that you give win.\nOn a terminal, Ctrl-C goes to "
               "the agent, and Ctrl-] three times trips the kill switch.",
    .options = unattended_options,
    .takes_needs = true,
    .words_max = ANY_WORDS,
    .run = run,
};
