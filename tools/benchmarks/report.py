"""The figures as a table and as a chart, and the targets that they are held to."""
import statistics
from dataclasses import dataclass
from html import escape

from .counts import EVENTS
from .session import COUNTS, STATISTICS, Figures

AUTO, ALWAYS, MICROSANDBOX = "QEMU cache=auto", "QEMU cache=always", "microsandbox"


@dataclass
class Target:
    """`own` may be at most `limit` times `peer`, or with no peer at most `limit`. Where more is
    better, it is at least."""
    measure: str
    own: str
    peer: str | None
    limit: float
    engines: tuple[str, ...] = ("kvm", "qemu")
    statistic: str = "median"
    in_amd_rig: bool = True  # which prices an exit far above any hardware


def near_limit(measure: str, own: str, peer: str, limit: float) -> Target:
    return Target(measure, own, peer, limit, ("kvm",), in_amd_rig=False)


TARGETS = [
    near_limit("start to exit, s", "scant", "the floor", 1.5),
    near_limit("start to exit, s", "scant", MICROSANDBOX, 0.06),
    near_limit("start to exit, s", "scant cold", "the floor", 4),
    near_limit("start by size, s", "the defaults", "small", 1.25),
    near_limit("one command, ms", "scant exec", "on the host", 3),
    near_limit("kill, ms", "scant", "the floor's closing", 1.5),
    *(near_limit(f"{work}, ms", "on the mount", "on the disk", limit) for work, limit in (
        ("untar 1,000 files", 2.5), ("rm -r of them", 2.5), ("grep -r of them, cached", 1.3),
        ("npm ci of 300 packages", 1.3), ("make of 40 C files", 1.3))),
    *(near_limit("to the first command's end, ms", *row) for row in (
        ("a fork", "a start", 2), ("a fork", MICROSANDBOX, 1 / 4), ("a rollback", "a fork", 1))),
    *(near_limit("the guest's pause, ms", f"10 times the {what}", "8 MiB dirtied", 1.25)
      for what in ("memory", "stage")),
    Target("each further idle fork, MiB", "scant", None, 5),
    Target("start to exit, s", "scant", MICROSANDBOX, 1 / 10),
    Target("start to exit, s", "scant cold", MICROSANDBOX, 1 / 4),
    Target("start to exit, s", "scant cold", AUTO, 1 / 2.5),
    Target("start to exit, s", "scant", AUTO, 1, ("qemu",)),
    *(Target("trip to dead, ms", "scant", AUTO, 1.5, statistic=name) for name in STATISTICS),
    *(Target(f"{work}, s", "scant", peer, limit)
      for work in ("read 2,000 files", "create 2,000 files", "git status on 20,000 files",
                   "git status on 19,000 files")
      for peer, limit in ((AUTO, 1 / 2), (MICROSANDBOX, 1 / 2), (ALWAYS, 1))),
    *(Target(f"{way} 256 MiB, s", "scant", peer, 1)
      for way in ("read", "write") for peer in (AUTO, ALWAYS, MICROSANDBOX)),
    Target("FUSE requests for each small file read", "scant", None, 1.5),
    Target("the VMM beyond guest RAM, MiB", "scant", None, 2),
    Target("each of 20 idle clones, MiB", "scant", None, 12),
    Target("start by tree, s", "200,000 files", "10 files", 1.1),
    Target("save to event, ms", "scant", None, 50),
    Target("start on 200,000 files, ms", "followed", "not followed", 1.05),
    Target("run and diff, s", "10,000 changes", "1,000 changes", 10),
    Target("run and diff, largest process, MiB", "10,000 changes", "1,000 changes", 10),
    Target("a build, s", "watched", "not watched", 1.1),
    Target("a report, MiB", "100,000 events", "10,000 events", 1.1),
    Target("audits of 50 packages, s", "a batch", "a loop", 1 / 2),
    Target("an audit's largest process, MiB", "50 packages", "2 packages", 1.25),
    Target("create to first output, ms", "with a pool", "scant run", 1 / 4, in_amd_rig=False),
    *(Target(f"a file's {way}, MiB per second", "the server", "scant cp", 0.7)
      for way in ("upload", "download")),
    Target("download mib per second", "door", "nginx", 0.95),
    Target("upload mib per second", "door", "nginx", 0.95),
    Target("added latency ms", "door", "nginx", 1.3),
]


def print_figures(figures: Figures) -> None:
    for measure, rows in figures.items():
        if measure.startswith(COUNTS):
            continue
        print(f"  {measure}")
        for name, samples in rows.items():
            counted = zip(figures.get(COUNTS + measure, {}).get(name, []), EVENTS)
            print(f"    {name:<18} median {statistics.median(samples):<9.4g} "
                  f"from {min(samples):.4g} to {max(samples):.4g} in {len(samples)}",
                  *(f"{count} {event}" for count, event in counted), sep="; ")


def print_targets(engine: str, is_amd_rig: bool, figures: Figures) -> int:
    """Returns how many were missed, of those that were measured."""
    missed = 0
    for target in TARGETS:
        rows = {} if is_amd_rig and not target.in_amd_rig else figures.get(target.measure, {})
        if engine not in target.engines or not {target.own, target.peer or target.own} <= set(rows):
            continue
        statistic = STATISTICS[target.statistic]
        value = statistic(rows[target.own]) / (statistic(rows[target.peer]) if target.peer else 1)
        at_least = "per second" in target.measure
        met = value >= target.limit if at_least else value <= target.limit
        missed += not met
        print(f"  {'met   ' if met else 'MISSED'} {target.measure}, {target.statistic}: "
              f"{target.own}{' / ' + target.peer if target.peer else ''} = {value:.3g} "
              f"(target: at {'least' if at_least else 'most'} {target.limit:.3g})")
    return missed


def chart(passes: dict[str, Figures]) -> str:
    """One group of bars for each timed comparison, each scaled to its own slowest."""
    parts, y = [], 10
    for where, figures in passes.items():
        for measure, rows in figures.items():
            if "scant" not in rows or len(rows) < 2:
                continue
            medians = {name: statistics.median(samples) for name, samples in sorted(rows.items())}
            y += 24
            parts.append(f'<text x="10" y="{y}" font-weight="bold">'
                         f"{escape(measure)} ({escape(where)})</text>")
            for name, value in medians.items():
                y += 18
                width = 420 * value / max(medians.values())
                colour = "#1f6feb" if name.startswith("scant") else "#afb8c1"
                parts.append(f'<text x="150" y="{y}" text-anchor="end">{escape(name)}</text>'
                             f'<rect x="158" y="{y - 11}" width="{width:.0f}" height="13" '
                             f'fill="{colour}"/><text x="{164 + width:.0f}" y="{y}">{value:.3g}'
                             "</text>")
    return (f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{y + 16}" '
            'font-family="sans-serif" font-size="12">\n'
            '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n")
