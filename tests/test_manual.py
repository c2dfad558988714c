"""The man page and the completions, in the programs that read them."""

import re
import shutil

import pytest

from support import BUILD, execute, floodmark

SHARE = BUILD / "share"


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="module")
def flags():
    """Each command's long options, from its --help."""
    names = re.findall(r"^  (\w+) ", floodmark("--help").stdout, re.M)
    assert {"run", "report"} <= set(names)
    pattern = re.compile(r"^  (?:-\w, |    )(--[\w-]+)", re.M)
    return {name: set(pattern.findall(floodmark(name, "--help").stdout)) for name in names}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my runs").mkdir()
    (tmp_path / "my.pickle").touch()
    return tmp_path


def test_man_shows_every_command_flag_and_example(flags):
    page = SHARE / "man/man1/floodmark.1"
    done = execute(tool("man"), "--warnings=w", "-l", page, env={"MANWIDTH": "200"})
    assert (done.returncode, done.stderr) == (0, "")
    sections = dict(
        re.findall(r"^   floodmark (\w+) \[OPTIONS\](.*?)(?=^ {0,3}\S)", done.stdout, re.M | re.S)
    )
    assert sections.keys() == flags.keys()
    for name, text in sections.items():
        assert flags[name] <= set(re.findall(r"--[\w-]+", text))
        assert floodmark(name, "--help").stdout.splitlines()[-1].strip() in text


def bash(line, folder):
    script = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _floodmark; printf '%s\\n' "${COMPREPLY[@]}" """
    source = SHARE / "bash-completion/completions/floodmark"
    return execute(tool("bash"), "-c", script, "bash", source, *line.split(" "), cwd=folder)


def fish(line, folder):
    source = SHARE / "fish/vendor_completions.d/floodmark.fish"
    script = "source $argv[1]; complete -C $argv[2] | cut -f1"
    return execute(tool("fish"), "--no-config", "-c", script, source, line, cwd=folder)


def zsh(line, folder):
    """It completes only on a terminal. The shell there writes each match to a file."""
    inner = folder / ".setup"
    inner.write_text(f"""
        fpath=({SHARE}/zsh/site-functions $fpath); autoload compinit; compinit -u -D
        compadd() {{
            local -a found
            [[ ${{@[1,(i)(-|--)]}} == *-[OAD]\\ * ]] || builtin compadd -O found "$@"
            ((! $#found)) || print -rl -- ${{(Q)found}} >>.matches
            builtin compadd "$@"
        }}
        comppostfuncs=(exit)
    """)
    script = """zmodload zsh/zpty; : >.matches; zpty shell zsh -f -i
        zpty -w shell 'source .setup'; zpty -w -n shell "$1"$'\\t'
        zpty -r shell >/dev/null; cat .matches"""
    return execute(tool("zsh"), "-f", "-c", script, "zsh", line, cwd=folder, timeout=60)


@pytest.mark.parametrize("shell", [bash, zsh, fish])
def test_completion(shell, flags, folder):
    def offers(line):
        done = shell(f"floodmark {line}", folder)
        assert done.stderr == ""
        return {word.rstrip("/") for word in done.stdout.splitlines()} - {""}

    assert offers("re") == {"report"}
    for name in flags if shell is bash else ("run", "check"):
        assert offers(f"{name} --") == flags[name] | {"--help"}
    assert offers("export --format p") == {"perfetto", "pprof", "prometheus"}
    assert offers("run -o my") == {"my runs"}
    assert offers("report my") == {"my runs", "my.pickle"}
    assert offers("report --lines my") == set()
    if shell is not fish:
        assert "sleep" in offers("run -q -i 1 -- slee")


def test_an_unknown_kind_is_a_usage_error():
    assert floodmark("--generate", "csh").returncode == floodmark("--generate").returncode == 2
