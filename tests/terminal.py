"""A real terminal: a shell in tmux, on a socket of its own."""

import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import FLOODMARK, execute, wait_for

SETTINGS = """
set -g status off
set -g default-terminal tmux-256color
set -s escape-time 0
"""


class Terminal:
    def __init__(self, directory, columns=80, rows=24):
        self.directory = directory
        self.home = Path(tempfile.mkdtemp(prefix="fm-tmux-"))  # a socket's path must be short
        (self.home / "settings").write_text(SETTINGS)
        shell = "PS1='$ ' LANG=C.UTF-8 exec env -u LC_ALL -u LC_CTYPE -u NO_COLOR bash --norc"
        size = ("-x", columns, "-y", rows)
        self.tmux("-f", self.home / "settings", "new-session", "-d", *size, "-c", directory, shell)
        self.wait("$")
        self.first_modes = self.modes()

    def tmux(self, *arguments):
        env = {"TMUX_TMPDIR": str(self.home), "HISTFILE": ""}
        done = execute("tmux", "-u", "-L", "floodmark", *arguments, env=env)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def ask(self, name):
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def enter(self, text):
        self.tmux("send-keys", "-l", "--", text)
        self.press("Enter")

    def top(self, *arguments, prefix=()):
        """Starts `floodmark top`. The shell prints `status N` when it has ended or stopped."""
        words = [str(word) for word in (*prefix, FLOODMARK, "top", *arguments)]
        (self.home / "top").write_text(f"exec {shlex.join(words)}")
        self.enter(f"clear; sh {self.home}/top; echo status $?")

    def text(self, colours=False):
        return self.tmux("capture-pane", "-p", "-J", *(["-e"] if colours else []))

    def wait(self, *patterns):
        """Returns the first screen on which each text or compiled pattern shows."""

        def shown():
            text = self.text()
            found = (p.search(text) if isinstance(p, re.Pattern) else p in text for p in patterns)
            return all(found) and text

        try:
            return wait_for(shown)
        except AssertionError:
            raise AssertionError(f"{patterns} never showed on:\n{self.text()}") from None

    def foreground(self):
        """The process that leads the terminal's foreground group."""
        stat = Path(f"/proc/{self.ask('pane_pid')}/stat").read_text()
        return int(stat.rpartition(")")[2].split()[5])

    def modes(self):
        """What a command that the shell starts would find."""
        path = self.home / "modes"
        path.unlink(missing_ok=True)
        self.enter(f"stty -g > {path}")
        return wait_for(lambda: path.exists() and path.read_text())

    def assert_restored(self):
        names = ("alternate_on", "cursor_flag", "keypad_cursor_flag")
        wait_for(lambda: [self.ask(name) for name in names] == ["0", "1", "0"])
        assert self.modes() == self.first_modes

    def close(self):
        socket = next(self.home.glob("tmux-*/floodmark"), None)
        if socket:
            subprocess.run(["tmux", "-S", socket, "kill-server"], check=False, capture_output=True)
        shutil.rmtree(self.home, ignore_errors=True)
