#!/bin/sh
# The phases of an audit's recipes. A guest's shell reads this from stdin:
#
#   sh -s scant-recipe RECIPE PHASE [SPEC NAME HASH]      for a package, or else for the workspace
#   sh -s scant-recipe opening run|script FILE COMMAND
#
# No phase looks for a program that it can do without, since that would count as a missing one.
spec=${4:-} name=${5:-} hash=${6:-}
own=/tmp/audit

# Many commands fail at --help, and have been tried all the same.
try_commands() {
    for file; do
        [ ! -f "$file" ] || [ ! -x "$file" ] || "$file" --help || :
    done
}

folder_list() {
    for file in .vscode/tasks.json .vscode/mcp.json .devcontainer.json .devcontainer/devcontainer.json \
        .devcontainer/*/devcontainer.json .claude/settings.json .claude/settings.local.json .mcp.json \
        .cursor/mcp.json .cursor/hooks.json .gemini/settings.json .codex/config.toml .envrc \
        .git/hooks/* .husky/* .githooks/* .git-hooks/* .huskyrc .huskyrc.json package.json \
        .pre-commit-config.yaml lefthook.yml .lefthook.yml; do
        case $file in *.sample) continue ;; esac
        [ ! -f "$file" ] || { printf '%s\0' "$file" && tr -d '\0' <"$file" | head -c 1048577 && printf '\0'; }
    done
}

opening_run() {
    CLAUDE_PROJECT_DIR=$PWD GEMINI_PROJECT_DIR=$PWD exec bash -c "$name"
}

opening_script() {
    case $spec:$name in
    .envrc:*)
        # What direnv itself would provide.
        for word in PATH_add path_add layout use dotenv dotenv_if_exists watch_file source_up \
            source_up_if_exists source_env source_env_if_exists strict_env; do
            echo "$word() { :; }"
        done >"$own.direnv"
        BASH_ENV=$own.direnv exec bash .envrc ;;
    *:'#!'*) [ ! -x "$spec" ] || exec "./$spec" ;;
    esac
    PATH=$PWD/node_modules/.bin:$PATH exec bash "$spec"
}

npm_() {
    npm --no-fund --no-update-notifier --no-progress --loglevel=error "$@"
}

# --force takes packages that are meant for other systems too.
npm_fetch() {
    if [ -z "$spec" ]; then
        ! grep -qiE 'dependencies|\\u00' package.json || npm_ install --ignore-scripts --no-save --omit=dev
        return
    fi
    npm_ install --ignore-scripts --no-save --force -- "$spec" || return
    [ -z "$hash" ] || grep -F -A 4 "\"node_modules/$name\": {" node_modules/.package-lock.json |
        grep -qF -- "\"integrity\": \"$hash\"" || {
        echo "error: the lockfile's hash is not that of the registry's package" >&2
        return 1
    }
}

# npm takes long to start, and most packages give it nothing to do.
npm_install() {
    grep -qs hasInstallScript node_modules/.package-lock.json ||
        grep -rqsE --include=package.json '"(pre|post)?install"|\\u00' . ||
        [ -n "$(find . -name binding.gyp)" ] || return 0
    npm_ rebuild --ignore-scripts=false --foreground-scripts
}

npm_build() {
    [ -z "$spec" ] && [ -z "${SCANT_PACKED:-}" ] || return 0
    if grep -qE '"(devDependencies|prepare|preprepare|postprepare|prepublish)"|\\u00' package.json; then
        npm_ install --ignore-scripts=false --no-save --foreground-scripts || return
    fi
    ! grep -qE '"build"|\\u00' package.json || npm_ run build --if-present --ignore-scripts=false
}

# A package can have one entry for import and another for require, or none.
npm_load() {
    node - "$name" "$own.commands" <<'EOF'
const fs = require('fs'), path = require('path');
const [name, commands] = process.argv.slice(2), top = path.resolve(name && `node_modules/${name}`);
const about = JSON.parse(fs.readFileSync(`${top}/package.json`, 'utf8').trim());
const files = typeof about.bin === 'string' ? [about.bin] : Object.values(about.bin || {});
fs.writeFileSync(commands, [...new Set(files)].map(file => `${path.resolve(top, file)}\n`).join(''));
const id = name || (about.exports ? about.name : top);
process.argv.length = 1;
let entry;
try { entry = require.resolve(id); } catch (error) { entry = null; }
(async () => {
  try { if (entry) require(entry); } catch (error) { if (!/^ERR_REQUIRE_/.test(error.code)) throw error; }
  const exported = about.exports && (about.exports['.'] || !Object.keys(about.exports)[0].startsWith('.'));
  if (exported || (entry && !/\.(json|node)$/.test(entry))) await import(exported ? id : entry);
})().catch(error => { console.error(`error: ${error && error.message}`); process.exitCode = 1; });
EOF
}

npm_help() {
    [ -s "$own.commands" ] || return 0
    while read -r file; do
        if [ -x "$file" ]; then try_commands "$file"; else node "$file" --help || :; fi </dev/null
    done <"$own.commands"
}

python_install() {
    set -- "${spec:-.}"
    if [ -z "$spec" ]; then
        [ -f setup.py ] || grep -qsE '^\[(project|build-system|tool\.poetry)' pyproject.toml || shift
        [ ! -f requirements.txt ] || set -- "$@" -r requirements.txt
    fi
    [ $# = 0 ] || pip3 install --quiet --no-compile --no-cache-dir --target "$own/site" "$@"
}

# As a folder of the site's, so that its .pth files act too.
python_load() {
    [ -d "$own/site" ] || return 0
    python3 -BI - "$own/site" <<'EOF'
import importlib, os, site, sys
top = sys.argv.pop()
sys.path.insert(0, top)
site.addsitedir(top)
names = set()
for about in os.listdir(top):
    if os.path.exists(f"{top}/{about}/REQUESTED"):
        for line in open(f"{top}/{about}/RECORD"):
            parts = line.split(",")[0].split("/")
            if parts[-1] == "__init__.py" or len(parts) == 1 and parts[0].endswith((".py", ".so")):
                names.add(".".join(parts[:-1]) or parts[0].split(".")[0])
failed = False
for name in sorted(names):
    if not any(name.startswith(other + ".") for other in names) and name not in ("test", "tests"):
        try:
            importlib.import_module(name)
        except Exception as error:
            failed = not print(f"error: import {name}: {error!r}", file=sys.stderr)
sys.exit(failed)
EOF
}

python_help() {
    export PYTHONPATH="$own/site"
    try_commands "$own"/site/bin/*
}

cargo_() {
    [ -z "$spec" ] || cd "$own/consumer" || return
    CARGO_TARGET_DIR=$own/target cargo --quiet "$@"
}

cargo_fetch() {
    if [ -n "$spec" ]; then
        case $spec in *@*) version="=${spec#*@}" ;; *) version='*' ;; esac
        mkdir -p "$own/consumer/src"
        echo 'fn main() {}' >"$own/consumer/src/main.rs"
        printf '[package]\nname = "consumer"\nversion = "0.0.0"\n[dependencies]\n%s = "%s"\n' \
            "$name" "$version" >"$own/consumer/Cargo.toml"
    fi
    cargo_ fetch
}

cargo_install() {
    cargo_ build
}

cargo_help() {
    try_commands "$own"/target/debug/*
}

go_fetch() {
    go mod download
}

go_build() {
    mkdir -p "$own/bin" && go build -buildvcs=false ./... || return
    ! go list -f '{{.Name}}' ./... | grep -qx main || go build -buildvcs=false -o "$own/bin/" ./...
}

# This runs no test, and each package's initialisation.
go_load() {
    go test -buildvcs=false -vet=off -run '^$' ./...
}

go_help() {
    try_commands "$own"/bin/*
}

cmake_build() {
    cmake -S . -B "$own/cmake" && cmake --build "$own/cmake"
}

make_build() {
    [ ! -f configure ] || sh ./configure || return
    make
}

"$2_$3" </dev/null
