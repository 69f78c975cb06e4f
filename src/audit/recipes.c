#include "audit/recipes.h"

#include <string.h>

#include "base/text.h"
#include "stage/host.h"

const struct audit_recipe audit_recipes[] = {
    {"npm",
     "npm",
     "npm",
     {"package.json"},
     {"npm", "node", "ldd", "getconf"},
     true,
     {"install", "build", "load", "help"}},
    {"python",
     "pypi",
     "pypi",
     {"pyproject.toml", "setup.py", "requirements.txt"},
     {"pip3", "python3"},
     false,
     {"install", "load", "help"}},
    {"cargo", "crates", "crates", {"Cargo.toml"}, {"cargo"}, true, {"install", "help"}},
    {"go", NULL, "go", {"go.mod"}, {"go"}, true, {"build", "load", "help"}},
    {"cmake", NULL, NULL, {"CMakeLists.txt"}, {"cmake", "gcc", "g++"}, false, {"build"}},
    {"make",
     NULL,
     NULL,
     {"Makefile", "makefile", "GNUmakefile", "configure"},
     {"make", "gcc", "g++"},
     false,
     {"build"}},
    {0},
};

const char *const audit_ci_variables[] = {"CI=true",
                                          "CONTINUOUS_INTEGRATION=true",
                                          "BUILD_NUMBER=7",
                                          "GITHUB_ACTIONS=true",
                                          "GITHUB_RUN_ID=7",
                                          "GITLAB_CI=true",
                                          "CIRCLECI=true",
                                          "TF_BUILD=True",
                                          NULL};

bool recipe_fits(const struct audit_recipe *recipe, const struct subject *subject,
                 const char *folder)
{
    if (subject->kind == SUBJECT_PACKAGE)
        return text_same(recipe->registry, subject->registry);
    for (const char *const *mark = recipe->marks; *mark; mark++) {
        char path[PATH_MAX];
        struct stat status;
        if (host_path_join(path, folder, *mark) == 0 && lstat(path, &status) == 0)
            return true;
    }
    return false;
}

bool recipe_phase_is_short(const char *phase)
{
    return strcmp(phase, "fetch") != 0 && strcmp(phase, "install") != 0 &&
           strcmp(phase, "build") != 0;
}
