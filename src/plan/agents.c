/* The presets of coding agents: the needs and the settings with which each works in a guest. */
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "plan/draft.h"
#include "plan/preset.h"

/* In a file's content, each stands for a quoted string: the folder in which the agent starts, and
 * where the preset openai leads. */
#define FOLDER "<folder>"
#define OPENAI_URL "<openai>"

/* Lists of pairs end with NULL. */
struct agent_preset {
    const char *name, *package;
    const char *needs[12]; /* pairs of a need and its value */
    const char *files[6];  /* pairs of a path and its content; a --copy to that path wins */
    const char *flag;      /* goes before the user's arguments; may be NULL */
    const char *history;
    /* What makes it go on with its last conversation. That goes first among the user's arguments,
     * or else after `subcommand`, unless they have one of `own_resume` already. */
    const char *resume[3], *subcommand, *own_resume[5];
};

static const char *const common_needs[] = {
    "tool",     "git",
    "tool",     "bash",
    "tool",     "everyday",
    "env",      "SHELL=/bin/bash",
    "timeout",  PLAN_AGENT_TIMEOUT,
    "memory",   PLAN_AGENT_MEMORY,
    "follow",   "",
    "identity", "",
    NULL,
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
      " \"projects\": {" FOLDER ": {\"hasTrustDialogAccepted\": true}}}\n",
      "~/.claude/settings.json",
      "{\"skipDangerousModePermissionPrompt\": true, \"skipWebFetchPreflight\": true}\n"},
     "--dangerously-skip-permissions",
     "~/.claude/projects",
     {"--continue"},
     NULL,
     {"--continue", "-c", "--resume", "-r"}},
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
                                "projects." FOLDER ".trust_level = \"trusted\"\n"
                                "[model_providers.door]\n"
                                "name = \"OpenAI\"\n"
                                "base_url = " OPENAI_URL "\n"
                                "env_key = \"OPENAI_API_KEY\"\n"},
     NULL,
     "~/.codex/sessions",
     {"resume", "--last"},
     "exec",
     {"resume"}},
    {"gemini",
     "@google/gemini-cli",
     {"door", "gemini", "env", "GEMINI_CLI_TRUST_WORKSPACE=true"},
     {"~/.gemini/settings.json",
      "{\"security\": {\"auth\": {\"selectedType\": \"gemini-api-key\"}},\n"
      " \"general\": {\"enableAutoUpdate\": false, \"enableAutoUpdateNotification\": false},\n"
      " \"privacy\": {\"usageStatisticsEnabled\": false},\n"
      " \"telemetry\": {\"enabled\": false}}\n"},
     "--approval-mode=yolo",
     "~/.gemini/tmp",
     {"--resume=latest"},
     NULL,
     {"--resume", "-r"}},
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

int plan_set_agent(struct plan *plan, const char *name, struct error *err)
{
    const struct agent_preset *preset = find_preset(name, err);
    if (!preset || plan_set(plan, "tool", name, NULL, err) < 0 ||
        set_needs(plan, common_needs, err) < 0 || set_needs(plan, preset->needs, err) < 0)
        return -1;
    plan->same_path = WISH_IF_POSSIBLE;
    return plan_set(plan, "history", preset->history, NULL, err);
}

/* JSON's way to quote a string is TOML's too. */
static void add_settings(struct plan *plan, const struct agent_preset *preset)
{
    AUTO_BUFFER struct buffer url = {0};
    preset_split_login(preset_gateway_url(&preset_openai), &url, NULL);
    for (const char *const *text = preset->files; *text; text++) {
        AUTO_BUFFER struct buffer file = {0};
        const char *at = *text;
        for (const char *slot; (slot = strchr(at, '<')); at = strchr(slot, '>') + 1) {
            AUTO_JSON cJSON *value = cJSON_CreateString(
                text_starts_with(slot, FOLDER) ? plan_guest_workspace(plan) : buffer_text(&url));
            buffer_add(&file, at, (size_t)(slot - at));
            json_format(&file, value);
        }
        strings_printf(&plan->settings, "%s%s", buffer_text(&file), at);
        plan->settings.failed |= file.failed;
    }
}

static void add_command(struct strings *out, const struct agent_preset *preset, char *const *words,
                        bool resumes)
{
    strings_add(out, preset->name);
    if (preset->flag)
        strings_add(out, preset->flag);
    if (words && *words && preset->subcommand && strcmp(*words, preset->subcommand) == 0)
        strings_add(out, *words++);
    for (const char *const *word = preset->resume; resumes && *word; word++)
        strings_add(out, *word);
    for (; words && *words; words++)
        strings_add(out, *words);
}

static const char *find_own_resume(const struct agent_preset *preset, char *const *words)
{
    for (; words && *words; words++)
        for (const char *const *own = preset->own_resume; *own; own++)
            if (strcmp(*words, *own) == 0)
                return *own;
    return NULL;
}

int plan_finish_agent(struct plan *plan, const char *name, char *const *words, struct error *err)
{
    const struct agent_preset *preset = find_preset(name, err);
    if (!preset)
        return -1;
    const char *own_resume = find_own_resume(preset, words);
    add_settings(plan, preset);
    add_command(&plan->command, preset, words, false);
    if (!own_resume)
        add_command(&plan->resuming, preset, words, true);
    else if (!plan->continues)
        say("%s finds no earlier conversation in a new VM. For that of a run: scant agent %s "
            "--continue RUN",
            own_resume, name);
    return 0;
}

int plan_find_agent(const char *name, struct error *err)
{
    const struct agent_preset *preset = find_preset(name, err);
    if (!preset)
        return -1;
    AUTO_FREE char *program = program_find(name);
    if (!program)
        return fail(err, "%s is not on this host's PATH. Install it, as with: npm install -g %s",
                    name, preset->package);
    return 0;
}
