"""Interactive use, in a real terminal: a tmux server that the test starts."""
import shlex

import pytest

from harness import wait_until
from terminal_support import MODES

pytest_plugins = ["agent_support", "terminal_support"]

CLIPBOARD = r"printf '\033]52;c;c3RvbGVu\a\033]2;taken\a'"


def use_the_shell(terminal):
    terminal.enter(r"printf '\033[31m%s\033[m\n' $((6 * 7))é")
    terminal.shows("\033[31m42é", "-e")
    terminal.resize(100, 25)
    terminal.enter("until [ \"$(stty size)\" = '25 100' ]; do sleep 0.1; done; echo sized-$?")
    terminal.shows("sized-0")

    terminal.enter("sh -c 'echo sleeping-$?; exec sleep 999'")
    terminal.shows("sleeping-0")
    terminal.press("C-c")
    terminal.enter("echo interrupted-$?")
    terminal.shows("interrupted-130")

    terminal.enter(r"printf '\033[?2004hpaste-%s\n' now; head -n1 | cat -v")
    terminal.shows("paste-now")
    terminal.tmux("set-buffer", "words")
    terminal.tmux("paste-buffer", "-d", "-p")
    terminal.press("Enter")
    terminal.shows("\n^[[200~words^[[201~\n^[[200~words^[[201~")

    # Had the terminal answered the queries, `read` would get that before the x.
    terminal.enter(CLIPBOARD
                   + r"; printf '\033[>c\033[18t\033[5nask-%s\n' ed; read a; echo got-${#a}")
    terminal.shows("ask-ed")
    terminal.enter("x")
    terminal.shows("got-")
    terminal.shows("got-1\n")
    assert terminal.tmux("list-buffers") == "" and terminal.says("#{pane_title}") != "taken"


def use_a_full_screen_program(terminal):
    def status_row():
        rows = terminal.screen().split("\n")
        return next((at + 1 for at, row in enumerate(rows) if row.startswith("- page")), None)

    terminal.enter(r"printf '\033[?1000h\033[?25l\033[?7l\033[?1h'; vi page")
    wait_until(lambda: status_row() == 25, "vi fills the screen")
    terminal.resize(80, 30)
    wait_until(lambda: status_row() == 30, "vi has followed the new size")
    terminal.press("C-]", "C-]", "C-c", "i", "typed")
    terminal.shows("typed")
    assert terminal.says(MODES) == "1 0 1 1 0"


@pytest.mark.parametrize("way", [pytest.param("run", marks=pytest.mark.slow_in_rig),
                                 pytest.param("exec", marks=pytest.mark.once)])
def test_a_session_feels_native_and_the_kill_keys_leave_the_terminal_sane(scant, start, terminal,
                                                                          way):
    before = terminal.settings()
    words = [start().id] if way == "exec" else scant.needs()
    terminal.enter(shlex.join([str(scant.program), way, *words, "--env", "PS1=guest$ ", "sh"]))
    terminal.shows("\nguest$")
    use_the_shell(terminal)
    use_a_full_screen_program(terminal)

    terminal.press("C-]", "C-]", "C-]")
    terminal.shows("the kill keys were pressed")
    terminal.enter("echo status-$?")
    terminal.shows("status-124")
    assert terminal.settings() == before
    assert scant.records()[0]["stop"]["reason"] == "keys"
    # The terminal does obey what the guest was kept from sending.
    terminal.enter(CLIPBOARD)
    wait_until(lambda: "stolen" in terminal.tmux("list-buffers"), "the clipboard is set")
