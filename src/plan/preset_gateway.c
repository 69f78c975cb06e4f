/* The presets of model APIs. A user whose agent talks to a company's gateway has a key for that,
 * which must not go to the vendor. */
#include "plan/preset_settings.h"

#include <string.h>

const struct gateway preset_anthropic = {
    "https://api.anthropic.com",
    "ANTHROPIC_BASE_URL",
    {"secret=ANTHROPIC_AUTH_TOKEN", "header=bearer"},
    {"CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"}};
const struct gateway preset_openai = {"https://api.openai.com/v1", "OPENAI_BASE_URL"};
const struct gateway preset_gemini = {"https://generativelanguage.googleapis.com",
                                      "GOOGLE_GEMINI_BASE_URL",
                                      .clouds = {"GOOGLE_GENAI_USE_VERTEXAI"}};

static bool is_on(const char *name)
{
    const char *value = settings_variable(name);
    return value && strcmp(value, "0") != 0 && strcasecmp(value, "false") != 0;
}

const char *preset_gateway_url(const struct gateway *gateway)
{
    const char *url = settings_variable(gateway->variable);
    return url ? url : gateway->usual;
}

int preset_gateway_sources(const struct gateway *gateway, struct preset_sources *found,
                           struct error *err)
{
    for (const char *const *cloud = gateway->clouds; *cloud; cloud++)
        if (is_on(*cloud))
            return fail(err,
                        "%s is set, and this preset has no door to that cloud. Unset it, or use "
                        "`scant run` with a door of your own that sends a bearer token",
                        *cloud);
    strings_add(&found->urls, preset_gateway_url(gateway));
    if (!settings_variable(gateway->variable))
        return 0;
    settings_export_urls(found->guest, gateway->variable, preset_gateway_url(gateway));
    if (gateway->token[0] && settings_variable(strchr(gateway->token[0], '=') + 1))
        found->keys = gateway->token;
    return 0;
}
