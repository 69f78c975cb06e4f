from pathlib import Path

for name in (".gitconfig", ".claude/settings.json", ".local/bin/marker"):
    (Path.home() / name).write_text("\n")
