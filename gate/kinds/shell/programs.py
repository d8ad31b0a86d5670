"""The programs and flags that only read. Whatever is not listed here asks."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Sequence

from gate.kinds.kind import MayWrite, words
from gate.kinds.shell.git import git_reads
from gate.kinds.shell.options import Given, Options
from gate.kinds.shell.scripts import awk_prints, jq_prints, sed_prints, yq_prints
from gate.kinds.shell.syntax import Word


def _harmless(listing: str = "") -> Options:
    return Options(listing, harmless=True)


_SEARCH = """-ABCem= -f< --regexp= --after-context= --before-context= --context= --max-count=
    --line-number --ignore-case --word-regexp --line-regexp --invert-match --count --fixed-strings
    --files-with-matches --files-without-match --only-matching --with-filename --no-filename --quiet
    --no-messages --text --null --byte-offset --line-buffered"""
_GREP = _harmless(
    f"""{_SEARCH} -NUM -EFGPivwxclLoqsbHhnTZzaIrRU --recursive --extended-regexp --perl-regexp
    --include= --exclude= --exclude-dir= --color? --colour? --binary-files="""
)
_ENDS = _harmless("-NUM -qvz -nc= --lines= --bytes= --quiet")
_SUM = _harmless("-bt --tag")
_AWK = Options("-Fv=")
_FD = Options(
    """-HIisgFapu10 -tedES= --hidden --no-ignore --glob --type= --extension= --max-depth=
    --exclude= --full-path --color= --max-results="""
)
# Each operand is a path, after the search pattern or script of those that take one.
_READ_FILES = {
    "cat": _harmless("-AbeEnstTuv --number --show-all"),
    "head": _ENDS,
    "tail": _ENDS,
    "ls": _harmless(
        """-1aAbBcCdFfgGhiklmnNopqQrRsStuUvxX -Iw< --all --almost-all --color? --human-readable
        --recursive --reverse --directory --classify --group-directories-first --full-time --sort=
        --time= --time-style= --ignore= --hide="""
    ),
    "wc": _harmless("-clmwL --lines --words --bytes --chars --max-line-length"),
    "du": _harmless(
        "-abchkmsSx -d= --max-depth= --exclude= --apparent-size --summarize --human-readable --time"
    ),
    "df": _harmless("-hHikPT"),
    "stat": _harmless("-tf -c= --format= --printf="),
    "nl": _harmless("-bnwsvi="),
    "tac": _harmless(),
    "rev": _harmless(),
    "cut": _harmless("-sz -bcdf= --delimiter= --fields= --complement --output-delimiter="),
    "paste": _harmless("-s -d="),
    "join": _harmless("-i -12ajtove="),
    "comm": _harmless("-123"),
    "cmp": _harmless("-bls -n= --silent"),
    "column": _harmless("-tnx -sco="),
    "fold": _harmless("-bs -w="),
    "fmt": _harmless("-su -w="),
    "expand": _harmless("-t="),
    "od": _harmless("-abcdxov -AjNt= -w?"),
    "hexdump": _harmless("-Cbcdxv -ns="),
    "strings": _harmless("-a -nt="),
    "zcat": Options(),
    "base64": Options("-d -w= --decode"),
    "realpath": _harmless("-ems --relative-to<"),
    "readlink": _harmless("-femn"),
    **dict.fromkeys(("md5sum", "sha1sum", "sha256sum", "sha512sum", "cksum"), _SUM),
    "shasum": _harmless("-a="),
    "diff": _harmless(
        """-uqrNwbBiyscaZp -UCWx= --brief --recursive --unified? --color? --side-by-side --exclude=
        --ignore-all-space --suppress-common-lines --strip-trailing-cr"""
    ),
    **dict.fromkeys(("grep", "egrep", "fgrep"), _GREP),
    "rg": Options(
        f"""{_SEARCH} -FPUivwxcloqsSbHInNaup0. -gtTMdjr= --files --hidden --no-ignore --glob=
        --iglob= --type= --type-not= --type-list --smart-case --case-sensitive --multiline --pcre2
        --multiline-dotall --heading --no-heading --no-line-number --column --vimgrep --json --stats
        --count-matches --color= --sort= --sortr= --max-depth= --max-columns= --max-filesize= --trim
        --replace= --no-ignore-vcs --pretty --passthru"""
    ),
    "fd": _FD,
    "fdfind": _FD,
    "tree": Options(
        "-adfiFCnpshDtrugJ -LIP= --dirsfirst --noreport --prune --gitignore --du --charset= "
        "--filelimit=",
        own_rules=True,
    ),
    "file": Options("-biks --brief --mime --mime-type --mime-encoding"),
    "sort": Options(
        "-bdfghinMrRsuVcz -kt= --reverse --unique --numeric-sort --human-numeric-sort "
        "--version-sort --key= --field-separator="
    ),
    "uniq": Options("-cdDiu -fsw= --count --repeated --unique"),
    "xxd": Options("-pbu -lscg=", own_rules=True),
    "sed": Options("-nErsuz -e= --quiet --silent --regexp-extended --expression="),
    **dict.fromkeys(("awk", "gawk", "mawk"), _AWK),
    "yq": Options("-r"),
    "jq": _harmless(
        "-rcSsenjaRCM --raw-output --compact-output --sort-keys --slurp --tab --indent="
    ),
}
_SEARCHERS = words("grep egrep fgrep rg fd fdfind")
_SCRIPTS = {
    "sed": sed_prints,
    "jq": jq_prints,
    "yq": yq_prints,
    **dict.fromkeys(("awk", "gawk", "mawk"), awk_prints),
}
# No operand is a file that they open.
_READ_NO_FILE = {
    **{name: _harmless() for name in words("true false : whoami nproc basename dirname sleep")},
    "pwd": _harmless("-LP"),
    "which": _harmless("-a"),
    "type": _harmless("-atp"),
    "uname": _harmless("-amnoprsv"),
    "id": _harmless("-ugGn"),
    "tr": _harmless("-cdsC"),
    "seq": _harmless("-w -s="),
}
_VERSIONED = words(
    "python python3 pip pip3 node npm ruby gcc g++ clang make cmake java bash rg grep sed jq "
    "ruff uv docker psql sqlite3 curl perl php"
)
_WHOLE = re.compile(
    r"""python3?\ -V | node\ -v | npm\ -v | java\ -version | hostname
    | command\ -[vV](\ \w[\w.+-]*)+ | pip3?\ (list|freeze|show(\ \w[\w.-]*)+)""",
    re.VERBOSE,
)
# To tar, a name with a colon is on another machine.
_LISTS_ARCHIVE = re.compile(r"(tar -?[zjJv]*t[zjJv]*f|unzip -l) [\w./][\w./-]*")
_FILE_TESTS = words("-e -f -d -r -w -x -s -L -h")
_FIND_ALONE = words(
    "-print -print0 -ls -prune -quit -empty -depth -xdev -mount -readable -writable -executable "
    "-true -false -not -a -and -o -or ! ( ) -daystart"
)
_FIND_VALUE = words(
    "-name -iname -path -ipath -wholename -regex -iregex -regextype -type -maxdepth -mindepth "
    "-size -mtime -mmin -atime -amin -ctime -cmin -newermt -perm -user -group -links -printf -newer"
)
_XARGS = Options("-0r -nLId= --null --no-run-if-empty")
_TAKE_NAMES = {"basename", "dirname"} | {
    name for name, options in _READ_FILES.items() if options.harmless and name != "jq"
}
_FOUND = Word("{}")


def paths_read(command: Sequence[Word], fed_names: bool = False) -> list[Word]:
    """What a command that only reads may open. Raises MayWrite for any other.

    `fed_names`: its input is a list of files in the working folder.
    """
    (program, pattern), arguments = command[0], command[1:]
    texts = [word.text for word in arguments]
    if pattern:
        raise MayWrite("a pattern stands for the program")
    if program in _VERSIONED and texts == ["--version"]:
        return []
    if " " not in program and _WHOLE.fullmatch(" ".join([program, *texts])):
        return []
    if program == "jq":
        arguments = _without_values(arguments)
    if program in _READ_FILES:
        return _files(program, _READ_FILES[program].split(program, arguments))
    if program in _READ_NO_FILE:
        return _patterns(_READ_NO_FILE[program].split(program, arguments).operands)
    match program, texts:
        case "git", _:
            return git_reads(arguments)
        case "find", _:
            return _find(arguments)
        case "xargs", _ if fed_names:
            return _xargs(arguments)
        case "echo", _:
            return _patterns(arguments)
        case "printf", [form, *_] if not (arguments[0].pattern or _sets_variable(form)):
            return _patterns(arguments)
        case "date", _ if all(re.fullmatch(r"\+.*|-[uR]|-I\w*|--utc", text) for text in texts):
            return _patterns(arguments)
        case "tar" | "unzip", [flags, name] if _LISTS_ARCHIVE.fullmatch(
            f"{program} {flags} {name}"
        ):
            return [arguments[1]]
        case ("test", [*test]) | ("[", [*test, "]"]) | ("[[", [*test, "]]"]) if _tests_a_file(
            test, arguments
        ):
            return [arguments[len(test) - 1]]
    raise MayWrite(f"{program[:40]} is not known only to read")


def lists_names(command: Sequence[Word], fed_names: bool) -> bool:
    """Whether a command that only reads prints nothing but names of files that it may read."""
    program, *texts = (word.text for word in command)
    if program == "find":
        return {"-printf", "-ls", "-exec"}.isdisjoint(texts)
    if program == "git":
        return texts[:1] == ["ls-files"]
    if program not in ("grep", "rg", "sort", "head", "tail"):
        return False
    given = _READ_FILES[program].split(program, command[1:])
    if given.has("-l", "--files", "--files-with-matches"):
        return program == "grep" or not given.has("-r", "--replace", "--json", "--passthru")
    keeps_lines = given.flags.keys() <= words("-v -i -E -F -e -u -z" + " -n" * (program != "grep"))
    return fed_names and keeps_lines and not _files(program, given)


def links_followed(command: Sequence[Word]) -> tuple[str, ...]:
    """Patterns for the names of the links that it may follow, when it finds them in a folder."""
    program, *texts = (word.text for word in command)
    if any(re.match(r"-\w*R", text) for text in texts) and _runs(command, "grep", "egrep", "fgrep"):
        return ("*",)
    if _runs(command, "diff"):
        return ("*",)
    return links_listed(command) if program == "find" and "-exec" in texts else ()


def links_listed(command: Sequence[Word]) -> tuple[str, ...]:
    """The same, for the links that it may hand to another program."""
    program, *texts = (word.text for word in command)
    if program != "find":
        return ("*",) * (program == "git")
    names: list[str] = []
    narrowest, depth, last, rest = ["*"], 0, "", deque(texts)
    while rest and (test := rest.popleft()) not in ("-exec", "-print", "-print0"):
        value = rest.popleft() if test in _FIND_VALUE and rest else ""
        depth += (test == "(") - (test == ")")
        if not depth and test in ("-o", "-or"):
            names, narrowest = [*names, *narrowest], ["*"]
        elif not depth and narrowest and last not in ("!", "-not"):
            if test == "-type" and "l" not in value:
                narrowest = []
            elif test in ("-name", "-iname") and not re.search(r"[\[\\]", value):
                narrowest = [value]
        last = test
    unclear = len(names) > 8 or {"-o", "-or"}.intersection(rest)
    return ("*",) if unclear else (*names, *narrowest)


def _runs(command: Sequence[Word], *programs: str) -> bool:
    """Itself, or through find or xargs."""
    hands_on = command[0].text in ("find", "xargs")
    return any(word.text in programs for word in (command if hands_on else command[:1]))


def _files(program: str, given: Given) -> list[Word]:
    operands = given.operands
    if given.mixed and (program in ("uniq", "xxd") or (program == "sed" and given.has("-e"))):
        raise MayWrite(f"{program} may take a late flag for a file")
    if program in _SCRIPTS:
        scripts = [*given.flags.get("-e", ()), *given.flags.get("--expression", ())]
        if program == "jq" and not operands:
            return []
        if not scripts and operands and not operands[0].pattern:
            scripts, operands = [operands[0].text], operands[1:]
        checked = [*scripts, *(each.partition("=")[0] for each in given.flags.get("-v", ()))]
        if not (scripts and all(map(_SCRIPTS[program], checked))):
            raise MayWrite(f"the script of {program} is not known only to print")
    elif program in _SEARCHERS:
        patterns = () if program.startswith("fd") else ("-e", "-f", "--regexp", "--files")
        if operands and not (given.has(*patterns) or operands[0].pattern):
            operands = operands[1:]
    elif program in ("uniq", "xxd") and (len(operands) > 1 or _patterns(operands)):
        raise MayWrite(f"{program} writes to a second file")
    elif program == "strings" and any(word.text.startswith("@") for word in operands):
        raise MayWrite("strings takes its arguments from a file")
    return [*operands, *given.files]


def _without_values(arguments: Sequence[Word]) -> Sequence[Word]:
    """Those of jq, less each `--arg NAME VALUE` before the script."""
    kept, rest = [], deque(arguments)
    while rest and re.fullmatch(r"-[a-zA-Z]+|--arg(json)?", rest[0].text):
        if not (flag := rest.popleft()).text.startswith("--"):
            kept.append(flag)
        elif len(rest) < 2 or _patterns([rest.popleft(), rest.popleft()]):
            raise MayWrite(f"{flag.text} of jq needs a name and a plain value")
    return [*kept, *rest]


def _find(arguments: Sequence[Word]) -> list[Word]:
    rest, paths = list(arguments), []
    while rest and not re.match(r"[-(!),]", rest[0].text):
        paths.append(rest.pop(0))
    if _patterns(rest) or any(word.text[0] in "*?[{" for word in _patterns(paths)):
        raise MayWrite("find could take a pattern without quotes for a flag")
    while rest:
        test = rest.pop(0).text
        if test in _FIND_VALUE and rest:
            value = rest.pop(0)
            paths += [value] * (test == "-newer")
        elif test == "-exec":
            texts = [word.text for word in rest]
            ends = (
                n for n, t in enumerate(texts) if t == ";" or texts[n - 1 : n + 1] == ["{}", "+"]
            )
            end = next(ends, 0)
            paths += _given_names(rest[:end])
            del rest[: end + 1]
        elif test not in _FIND_ALONE:
            raise MayWrite(f"the flag {test[:40]} of find is not known to be harmless")
    return paths


def _xargs(arguments: Sequence[Word]) -> list[Word]:
    start = next((n for n, word in enumerate(arguments) if word.text in _TAKE_NAMES), 0)
    given = _XARGS.split("xargs", arguments[:start])
    complete = all(all(values) for values in given.flags.values())
    known = given.flags.get("-I", ["{}"]) == ["{}"] and given.flags.get("-d", ["\\n"]) == ["\\n"]
    if given.operands or not (complete and known):
        raise MayWrite("xargs runs a program that is not known only to read")
    return _given_names(arguments[start:])


def _given_names(command: Sequence[Word]) -> list[Word]:
    """For a command that gets names of files, any of which could look like a flag."""
    if not (command and command[0].text in _TAKE_NAMES):
        raise MayWrite("it hands files to a program that is not known only to read")
    if any("{}" in word.text and word != _FOUND for word in command):
        raise MayWrite("it builds paths from the names that it finds")
    return [path for path in paths_read(command) if path != _FOUND]


def _patterns(arguments: Sequence[Word]) -> list[Word]:
    return [word for word in arguments if word.pattern]


def _sets_variable(form: str) -> bool:
    return form.startswith("-") or "%" in re.sub(r"%%|%[-\d.]*[sdf]", "", form)


def _tests_a_file(test: list[str], arguments: Sequence[Word]) -> bool:
    return (
        len(test) > 1
        and test[:-2] in ([], ["!"])
        and test[-2] in _FILE_TESTS
        and not (_patterns(arguments))
    )
