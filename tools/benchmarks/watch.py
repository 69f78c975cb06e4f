"""What --watch and --decoys cost a run, and what a long run costs its report."""
import json
import resource
import subprocess

from .contenders import BUILD, Contender, Job, Scant
from .session import Session

TOOLS = ("--tool", "gcc", "--tool", "make")
SOURCES = 10
SOURCE = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int part%d(char *text) { return printf("%%s", strtok(text, getenv("IFS"))); }
"""
PROGRAMS = 300
# Each datagram is one event, and has an address of its own.
FLOOD = """#include <arpa/inet.h>
#include <stdlib.h>
int main(int count, char **words)
{
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    for (int i = atoi(words[1]); i > 0; i--) {
        struct sockaddr_in to = {AF_INET, htons(1 + i / 256), {htonl(0xc0000200 + i % 256)}};
        sendto(fd, "", 0, 0, (void *)&to, sizeof to);
    }
}
"""


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cost(session: Session) -> None:
    """Whole runs, so that planting the decoys and searching the stage are counted."""
    share = session.new_folder("watch")
    for number in range(SOURCES):
        (share / f"part{number}.c").write_text(SOURCE % number)
    (share / "Makefile").write_text(
        "CFLAGS = -O2 -fPIC\nparts.so: $(patsubst %.c,%.o,$(wildcard *.c))\n"
        "\t$(CC) -shared -o $@ $^\n")
    jobs = {"a build": "make -s",
            f"{PROGRAMS} programs that do nothing":
                f"for i in $(seq {PROGRAMS}); do /bin/true; done"}
    both = [Scant(session.engine, "not watched", "--discard", *TOOLS),
            Scant(session.engine, "watched", "--discard", *TOOLS, "--decoys")]
    both[0].run(Job(share))

    def take(contender: Contender) -> dict[str, float]:
        figures = {}
        for name, script in jobs.items():
            before = cpu_seconds()
            figures[f"{name}, s"] = contender.run(Job(share, script))[0]
            figures[f"{name}, CPU s"] = cpu_seconds() - before
        return figures

    session.alternate(both, 5, take)


def long_run(session: Session) -> None:
    share = session.new_folder("flood")
    subprocess.run(["cc", "-static", "-o", share / "flood", "-xc", "-"], input=FLOOD, text=True,
                   check=True)
    for count in (10_000, 100_000):
        Scant(session.engine, "", "--watch").run(Job(share, f"./flood {count}"))
        words = [str(BUILD / "scant"), "report"]
        report = json.loads(subprocess.check_output([*words, "--json"], cwd=share))
        if len(report["connections"]) + report["omitted"]["connections"] != count:
            raise RuntimeError(f"the report does not account for {count} events")
        kibibytes, seconds = subprocess.run(
            ["/usr/bin/time", "-f%M %e", *words, "--html"], cwd=share, check=True,
            stdout=subprocess.DEVNULL, stderr=subprocess.PIPE).stderr.split()
        session.note("a report, MiB", f"{count:,} events", int(kibibytes) / 1024)
        session.note("a report, s", f"{count:,} events", float(seconds))
