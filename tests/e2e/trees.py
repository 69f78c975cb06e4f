"""Making and comparing the folders and repositories that the workspace tests use."""
import os
import stat
import subprocess
from pathlib import Path

GIT_IDENTITY = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
# For a script in the guest.
GUEST_GIT = f"git() {{ command git {' '.join(GIT_IDENTITY)} \"$@\"; }}; "


def write(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def git(folder, *words, **options):
    """Its maintenance is off, or it would go on changing the repository in the background."""
    environment = {"PATH": "/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", *GIT_IDENTITY, "-c", "maintenance.auto=false", *words]
    return subprocess.run(command, cwd=folder, env=environment, check=True,
                          stdout=subprocess.PIPE, **options).stdout.decode(errors="surrogateescape")


def repository(folder, files, *init_words):
    write(folder, files)
    git(folder, "init", "-q", "-b", "main", *init_words)
    git(folder, "add", "-f", ".")
    git(folder, "commit", "-qm", "First")


def survey(folder):
    """Each path under the folder, with its mode and its content or target."""
    found = {}
    for top, folders, files in os.walk(folder):
        for name in folders + files:
            path = Path(top, name)
            mode = path.lstat().st_mode
            content = (os.readlink(path) if stat.S_ISLNK(mode)
                       else path.read_bytes() if stat.S_ISREG(mode) else None)
            found[str(path.relative_to(folder))] = (stat.filemode(mode), content)
    return found


def verdicts(scant, *words):
    return {change["path"]: change["verdict"] for change in scant.json(*words)["changes"]}


def has_stage(scant):
    return (scant.records()[-1]["folder"] / "stage").exists()


def save(path, content):
    """As an editor does: under another name, which is then renamed."""
    temporary = Path(path).with_name("save.tmp")
    temporary.write_text(content)
    temporary.rename(path)


def lines(count, **changed):
    """A text of numbered lines. `line5="x"` changes the fifth."""
    return "".join(changed.get(f"line{number}", f"line {number}") + "\n"
                   for number in range(1, count + 1))
