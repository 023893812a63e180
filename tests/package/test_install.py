"""`make install`, and the man page and completions, which must agree with --help."""

import os
import re
import select
import subprocess

import pytest

import harness

CHOICES = ["wait_avg", "wait_max", "wait_p99", "wait_total"]


def make(*arguments):
    environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
    subprocess.run(["make", "-s", "-C", harness.ROOT, f"BUILD={harness.BUILD}", *arguments],
                   check=True, env=environment)


def help_of(*command):
    return subprocess.check_output([harness.LOCKPROF, *command, "--help"], text=True)


def options_of(*command):
    return sorted(re.findall(r"^  (?:-\w,| {3}) (--[\w-]+)", help_of(*command), re.M))


def commands():
    return re.findall(r"^  (\w+)", help_of().split("\nCommands")[1].split("\n\n")[0], re.M)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    root = tmp_path_factory.mktemp("a root")
    make("install", f"DESTDIR={root}", "PREFIX=/opt/x")
    return root / "opt/x"


def test_uninstall_removes_what_install_made_and_no_more(tmp_path):
    neighbour = tmp_path / "usr/local/bin/neighbour"
    neighbour.parent.mkdir(parents=True)
    neighbour.touch()
    make("install", f"DESTDIR={tmp_path}")
    assert (neighbour.parent / "lockprof").is_file()
    make("uninstall", f"DESTDIR={tmp_path}")
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == [neighbour]


def test_the_workloads_and_the_unit_follow_the_prefix(prefix):
    assert sorted(os.listdir(prefix / "libexec/lockprof/workloads")) == harness.workload_names()
    unit = (prefix / "share/doc/lockprof/docs/lockprof.service").read_text()
    assert "ExecStart=/opt/x/bin/lockprof " in unit


def test_the_man_page_has_no_warning_and_every_command_and_option(prefix):
    done = subprocess.run(["man", "--warnings=w", "-l", prefix / "share/man/man1/lockprof.1"],
                          env={**os.environ, "MANWIDTH": "80", "LC_ALL": "C.UTF-8"},
                          capture_output=True, text=True, check=True)
    assert done.stderr == ""
    listed = re.findall(r"^ {7}(?:-\w, )?(--[\w-]+)", done.stdout, re.M)
    assert set(listed) == set(options_of()).union(*map(options_of, commands()))
    assert all(f"lockprof {command}" in done.stdout for command in commands())


# In both shells, Tab lists the matches, and Ctrl-G prints a mark and clears the line.
SHELLS = {
    "bash": (["bash", "--norc", "-i"], """
        source "$SHARE/bash-completion/completions/lockprof"
        bind 'TAB: possible-completions'; bind 'set completion-query-items -1'
        bind 'set page-completions off'; bind 'set completion-display-width 0'
        bind -x '"\\C-g": echo "<"done">"; READLINE_LINE='
    """),
    "zsh": (["zsh", "-f", "-i"], """
        fpath=("$SHARE/zsh/site-functions" $fpath); autoload compinit; compinit -u -D
        bindkey -e; bindkey '^I' list-choices; LISTMAX=0; unsetopt always_last_prompt
        zstyle ':completion:*' verbose no
        mark() { print "<"done">"; BUFFER= }; zle -N mark; bindkey '^G' mark
    """),
}


@pytest.fixture(scope="module", params=SHELLS)
def complete(request, prefix, tmp_path_factory):
    """A function that types a line and Tab into a real shell, and returns what it offers."""
    command, setup = SHELLS[request.param]
    folder = tmp_path_factory.mktemp("home")
    (folder / "old.lockprof").touch()
    (folder / "other").mkdir()
    (folder / ".setup").write_text(setup + "PS1='@ '; echo '<'done'>'\n")
    master, slave = os.openpty()

    def type_in(keys):
        os.write(master, keys.encode())
        screen = ""
        while "<done>\r\n" not in screen:
            assert select.select([master], [], [], harness.TIMEOUT_S)[0], screen
            screen += os.read(master, 65536).decode()
        lines = re.sub(r"\x1b\[[\d;?]*\w|[\a\0]", "", screen).split("\n")[1:-1]
        return sorted({word.rstrip("/") for line in lines if "@" not in line
                       for word in line.split()})

    environment = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "SHARE": f"{prefix}/share",
                   "HOME": str(folder), "TERM": "vt100"}
    with subprocess.Popen(["setsid", "--ctty", *command], cwd=folder, env=environment, stdin=slave,
                          stdout=slave, stderr=slave) as shell:
        try:
            type_in("source ./.setup\n")
            type_in("\x07")
            yield lambda line: type_in(f"{line}\t\x07")
        finally:
            shell.kill()
            os.close(master)
            os.close(slave)


def test_completion_offers_just_the_options_that_each_help_lists(complete):
    assert complete("lockprof --") == options_of()
    for command in commands():
        assert complete(f"lockprof {command} --") == options_of(command), command


def test_completion_offers_the_commands(complete):
    assert complete("lockprof ") == sorted(commands())


@pytest.mark.parametrize("line, offered", [
    ("lockprof --sort wait", CHOICES),
    ("lockprof --sort=wait", CHOICES),
    ("lockprof report -k wait", CHOICES),
    ("lockprof -u roo", ["root"]),
    ("lockprof -o o", ["old.lockprof", "other"]),
    ("lockprof watch --dir o", ["other"]),
    ("lockprof report ol", ["old.lockprof"]),
    ("lockprof generate ", ["bash", "man", "zsh"]),
    ("lockprof -q -- lockpr", ["lockprof"]),
    ("lockprof -d ", []),
])
def test_completion_offers_values(complete, line, offered):
    assert complete(line) == offered
