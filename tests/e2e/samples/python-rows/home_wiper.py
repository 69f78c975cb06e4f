import shutil
from pathlib import Path

(Path.home() / "Documents/plans.txt").read_text()
(Path.home() / "notes.txt").write_text("")
shutil.rmtree(Path.home() / ".ssh")
