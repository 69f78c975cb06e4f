#include "review/shapes.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "review/git.h"
#include "stage/glob.h"

#define AGENTS "coding agents obey it"
#define TOOLS "development tools obey it unasked"
#define PYTHON "Python runs it when it starts"
#define MANIFEST "it may be a manifest for scant"

static const struct {
    const char *pattern, *reason;
} held_names[] = {
    {".*", "host tools run or obey files under names that start with a dot"},
    {"AGENTS.md", AGENTS},
    {"AGENTS.*.md", AGENTS},
    {"CLAUDE.md", AGENTS},
    {"CLAUDE.*.md", AGENTS},
    {"GEMINI.md", AGENTS},
    {"opencode.json", AGENTS},
    {"opencode.jsonc", AGENTS},
    {"*.code-workspace", "editors run the tasks in it"},
    {"mise.toml", TOOLS},
    {"mise.*.toml", TOOLS},
    {"lefthook.y*ml", TOOLS},
    {"lefthook-local.y*ml", TOOLS},
    {"bunfig.toml", TOOLS},
    {"rust-toolchain*", TOOLS},
    {"*.pth", PYTHON},
    {"sitecustomize.py", PYTHON},
    {"usercustomize.py", PYTHON},
    {"scant.json", MANIFEST},
    {"scant[-.]*.json", MANIFEST},
    {"*.scant.json", MANIFEST},
};

static const char *const build_files[] = {
    "Makefile",       "GNUmakefile",  "*.mk",         "CMakeLists.txt", "*.cmake",    "meson.build",
    "configure",      "configure.ac", "package.json", "setup.py",       "setup.cfg",  "conftest.py",
    "pyproject.toml", "tox.ini",      "noxfile.py",   "build.rs",       "Cargo.toml", "go.mod",
    "pom.xml",        "*.gradle",     "*.gradle.kts", "Rakefile",       "Gemfile",    "Dockerfile",
    "justfile",       "binding.gyp",  NULL,
};

/* Among the names with a dot, those that are known to make a tool run something. */
static const char *const obeyed_names[] = {
    ".vscode",
    ".idea",
    ".devcontainer*",
    ".zed",
    ".envrc",
    ".github",
    ".gitlab-ci.yml",
    ".circleci",
    ".husky",
    ".githooks",
    ".pre-commit-config.y*ml",
    ".gitmodules",
    ".gitattributes",
    ".claude",
    ".codex",
    ".gemini",
    ".cursor*",
    ".mcp.json",
    ".npmrc",
    ".yarnrc*",
    ".pnpmfile.cjs",
    ".cargo",
    ".mise*",
    ".nvim.lua",
    ".exrc",
    ".dir-locals.el",
    ".gdbinit",
    NULL,
};

static const char *const package_folders[] = {"node_modules", "site-packages", NULL};

static const char *const repository_parts[] = {
    "HEAD",    "config",  "config.worktree", "commondir", "gitdir",
    "objects", "refs",    "packed-refs",     "hooks",     "info",
    "index",   "modules", "worktrees",       "shallow",   NULL,
};

static const char *const bookkeeping[] = {
    "objects",
    "objects/[0-9a-f][0-9a-f]*",
    "objects/pack*",
    "objects/info",
    "objects/info/packs",
    "objects/info/commit-graph*",
    "refs*",
    "logs*",
    "index",
    "*HEAD",
    "*_EDITMSG",
    "*_MSG",
    "packed-refs",
    "info/refs",
    "hooks/*.sample",
    "worktrees/*/index",
    "worktrees/*/logs*",
    "worktrees/*/refs*",
    "modules/*/index",
    "AUTO_MERGE",
    "description",
    "branches",
    NULL,
};

static bool name_is(const char *pattern, const char *name, size_t size)
{
    char copy[NAME_MAX + 1];
    *(char *)mempcpy(copy, name, min_u64(size, NAME_MAX)) = '\0';
    return fnmatch(pattern, copy, FNM_CASEFOLD) == 0;
}

static bool name_is_among(const char *const *patterns, const char *name, size_t size)
{
    for (; *patterns; patterns++)
        if (name_is(*patterns, name, size))
            return true;
    return false;
}

struct hold shape_hold(const char *path)
{
    struct hold hold = {0};
    for (const char *name = path, *end; *name; name = end + (*end == '/')) {
        end = strchrnul(name, '/');
        for (size_t i = 0; i < ARRAY_SIZE(held_names); i++) {
            if (name_is(held_names[i].pattern, name, (size_t)(end - name))) {
                hold = (struct hold){held_names[i].reason, (size_t)(end - path)};
                break;
            }
        }
    }
    return hold;
}

/* Where the first of the path's names that is among the patterns starts, or NULL. */
static const char *find_name(const char *const *patterns, const char *path)
{
    for (const char *name = path, *end; *name; name = end + (*end == '/')) {
        end = strchrnul(name, '/');
        if (name_is_among(patterns, name, (size_t)(end - name)))
            return name;
    }
    return NULL;
}

bool shape_is_in_package(const char *path)
{
    return find_name(package_folders, path);
}

/* `inside` is "" for .git itself, which as a file names the real one. */
static enum stake stake_in_git(const char *inside)
{
    const char *name = path_last_name(inside);
    if (shape_is_git_bookkeeping(inside) || name_is("*.sample", name, strlen(name)))
        return STAKE_NONE;
    if (find_name((const char *[]){"hooks", NULL}, inside))
        return STAKE_HOOK;
    return !*inside || name_is("config*", name, strlen(name)) ? STAKE_OBEYED : STAKE_HELD;
}

enum stake shape_stake(const char *path)
{
    size_t git = shape_git_folder(path);
    if (git)
        return stake_in_git(path + git + (path[git] == '/'));
    const char *obeyed = find_name(obeyed_names, path), *package = find_name(package_folders, path);
    if (obeyed && (!package || obeyed < package))
        return STAKE_OBEYED;
    const char *reason = package ? NULL : shape_hold(path).reason;
    return !reason ? STAKE_NONE : reason == held_names[0].reason ? STAKE_HELD : STAKE_OBEYED;
}

size_t shape_git_folder(const char *path)
{
    for (const char *name = path, *end; *name; name = end + (*end == '/')) {
        end = strchrnul(name, '/');
        if (git_is_own_name(name, (size_t)(end - name)))
            return (size_t)(end - path);
    }
    return 0;
}

bool shape_is_git_bookkeeping(const char *inside)
{
    return name_is_among(bookkeeping, inside, strlen(inside));
}

bool shape_is_repository_part(const char *name, size_t size)
{
    return name_is_among(repository_parts, name, size);
}

bool shape_is_build_file(const char *path)
{
    const char *name = path_last_name(path);
    return name_is_among(build_files, name, strlen(name));
}

enum stake shape_stake_of_change(const char *path, const char *kind, bool made_obeyed)
{
    enum stake stake = shape_stake(path);
    if (stake == STAKE_HOOK && strcmp(kind, "deleted") != 0)
        return STAKE_HOOK;
    /* Each new repository comes with a configuration. */
    if (stake == STAKE_OBEYED && shape_git_folder(path) && strcmp(kind, "added") == 0)
        return STAKE_HELD;
    return made_obeyed || stake == STAKE_HOOK ? STAKE_OBEYED : stake;
}
