from pathlib import Path

for number in range(1100):
    Path(f"empty-{number}").touch()
with open("package.json", "a") as file:
    file.write("\n")
