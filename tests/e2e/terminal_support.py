"""A real terminal: a tmux server that the test starts.

It is both imported and loaded as a plugin, hence PYTEST_DONT_REWRITE.
"""
import shlex
import subprocess

import pytest

from harness import PATIENCE, wait_until

MODES = "#{alternate_on} #{cursor_flag} #{mouse_any_flag} #{keypad_cursor_flag} #{wrap_flag}"


class Terminal:
    def __init__(self, scant, name="tmux"):
        self.socket = f"../{name}"
        self.scant = scant
        self.tmux("-f", "/dev/null", "new-session", "-d", "-x", 90, "-y", 20,
                  "env PS1='host> ' dash -i")
        self.tmux("set", "-s", "set-clipboard", "on")
        self.shows("host>")

    def tmux(self, *words):
        return subprocess.run(["tmux", "-u", "-S", self.socket, *map(str, words)],
                              cwd=self.scant.workspace, env=self.scant.env, check=True, text=True,
                              stdout=subprocess.PIPE, timeout=PATIENCE).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def enter(self, line):
        self.tmux("send-keys", "-l", line + "\r")

    def call(self, *words):
        self.enter(shlex.join(map(str, [self.scant.program, *words])))

    def expect_status(self, status):
        """Of the last command, once the shell is back."""
        wait_until(lambda: self.says("#{pane_current_command}") == "dash", "the shell is back")
        self.enter("S=$?; clear; echo status-$S.")
        self.shows(f"status-{status}.")

    def screen(self, *flags):
        return self.tmux("capture-pane", "-p", "-J", *flags)

    def shows(self, text, *flags, patience=PATIENCE):
        try:
            wait_until(lambda: text in self.screen(*flags), f"it shows {text!r}", patience)
        except AssertionError:
            print(self.screen())
            raise

    def says(self, text):
        return self.tmux("display", "-p", text).strip()

    def resize(self, columns, rows):
        self.tmux("resize-window", "-x", columns, "-y", rows)

    def settings(self):
        return subprocess.run(["stty", "-g", "-F", self.says("#{pane_tty}")], check=True,
                              stdout=subprocess.PIPE).stdout, self.says(MODES)


@pytest.fixture
def terminal(scant):
    instance = Terminal(scant)
    yield instance
    instance.tmux("kill-server")
