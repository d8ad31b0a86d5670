"""The uses of git that only read."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from gate.kinds.kind import MayWrite, words
from gate.kinds.shell.options import Given, Options
from gate.kinds.shell.syntax import Word

_DIFF = """-pusbwzRaW -UMCB? -SG= --patch --no-patch --stat? --numstat --shortstat --dirstat?
    --summary --compact-summary --name-only --name-status --raw --check --color? --no-color
    --color-words? --word-diff? --color-moved? --unified? --diff-filter= --find-renames?
    --no-renames --ignore-all-space --ignore-space-change --ignore-blank-lines --ignore-space-at-eol
    --ignore-cr-at-eol --function-context --minimal --patience --histogram --no-ext-diff --relative?
    --no-prefix --exit-code --quiet --abbrev? --full-index --binary --text --submodule?"""
_HISTORY = """-NUM -nL= -iEFPgmc --max-count= --skip= --since= --after= --until= --before= --author=
    --committer= --grep= --all --all-match --invert-grep --branches? --tags? --remotes? --merges
    --no-merges --first-parent --reverse --oneline --graph --decorate? --no-decorate --pretty?
    --format? --date= --abbrev-commit --follow --left-right --cherry-pick --topo-order --date-order
    --parents --count --source --full-history --ancestry-path --simplify-by-decoration --not
    --no-walk? --relative-date --regexp-ignore-case --walk-reflogs"""
_REFS = """--contains? --no-contains? --merged? --no-merged? --points-at= --sort= --format= --color?
    --no-color --column? --list -l"""
_LOG = Options(f"{_DIFF} {_HISTORY}")
_HISTORIES = ("log", "rev-list", "stash list", "reflog", "reflog show")
_READS = {
    **dict.fromkeys(("log", "show", "rev-list", "whatchanged", "stash list", "reflog show"), _LOG),
    **dict.fromkeys(
        ("diff", "diff-index", "diff-files", "stash show"),
        Options(f"{_DIFF} --cached --staged --merge-base --oneline"),
    ),
    "diff-tree": Options(f"{_DIFF} -r --no-commit-id --root"),
    "status": Options(
        "-sbvz -u? --short --branch --long --verbose --porcelain? --untracked-files? --ignored? "
        "--show-stash --no-renames"
    ),
    "blame": Options("-wselnfptc -MC? -L= --date= --porcelain --line-porcelain --show-email"),
    "shortlog": Options(
        "-NUM -sne --summary --numbered --email --all --no-merges --since= --until= --author="
    ),
    "grep": Options(
        "-NUM -niIwvlLchHEFPGopWqz -eABCm= --line-number --ignore-case --word-regexp --count "
        "--files-with-matches --name-only --cached --untracked --heading --break --color? "
        "--no-color --extended-regexp --fixed-strings --and --or --not"
    ),
    "ls-files": Options(
        "-cdmoisuztv --cached --deleted --modified --others --ignored --stage --unmerged --eol "
        "--exclude-standard --directory --full-name --error-unmatch"
    ),
    "ls-tree": Options("-rdtlz --name-only --long --full-tree --full-name --abbrev?"),
    "cat-file": Options("-ptse"),
    "rev-parse": Options(
        "-q --abbrev-ref? --short? --verify --quiet --show-toplevel --show-prefix --git-dir "
        "--is-inside-work-tree --symbolic-full-name --git-common-dir"
    ),
    "describe": Options("--tags --always --all --long --abbrev? --exact-match --match= --dirty?"),
    "merge-base": Options("-a --all --is-ancestor --fork-point"),
    "name-rev": Options("--name-only --tags"),
    "show-ref": Options("--heads --tags --head --verify --hash?"),
    "for-each-ref": Options(f"{_REFS} --count="),
    "check-ignore": Options("-vqn --verbose"),
    "count-objects": Options("-vH"),
    "cherry": Options("-v"),
    "worktree list": Options("-v --porcelain"),
    "submodule status": Options("--recursive"),
    "remote get-url": Options("--push --all"),
    "version": Options(),
    # With an operand, and none of the flags in `_LISTS`, these make or change something.
    "branch": Options(f"{_REFS} -arv --all --remotes --verbose --show-current"),
    "tag": Options(f"{_REFS} -n?"),
    "remote": Options("-v --verbose"),
    "reflog": _LOG,
    "config": Options("-l --list --get --get-all --get-regexp --local --show-origin"),
    "symbolic-ref": Options("-q --short"),
}
_LISTS = ("-l", "--list", "--contains", "--no-contains", "--merged", "--no-merged")
_SIGNATURE = re.compile(r"%[-+ ]?G|%\(\*?signature")
_ABOVE = re.compile(r"^:[!^]?/|^:\([^)]*top|:(\./)*\.\.(/|$)")
_BEFORE = words("--no-pager -P --no-optional-locks --literal-pathspecs")
_LOOKS = re.compile(r"color\.\w+=\w+|core\.pager=(cat)?|core\.quote[pP]ath=\w+")
# The user's own configuration, which lies outside the folder, may hold tokens under other names.
_PLAIN_SETTING = re.compile(r"(user|core|init|pull|push|branch|remote)\.[\w./-]+", re.IGNORECASE)
_SHOW_FILES = Options(f"{_DIFF} -mc").flags - words("-s -z --no-patch --color --no-color --abbrev")
_WHOLE_TREE = words("status show whatchanged diff diff-index diff-files diff-tree")
_FROM_HERE = re.compile(r"[^:]+:\./(?!(.*/)?\.\.(/|$)).*")


def _split(arguments: Sequence[Word]) -> tuple[str, str, Given]:
    """The folder that it runs in, its action, and what that is given."""
    rest, folder = list(arguments), ""
    while rest and rest[0].text in (*_BEFORE, "-C", "-c"):
        flag = rest.pop(0).text
        if flag == "-C" and rest:
            if rest[0].pattern:
                raise MayWrite("a pattern stands for git's folder")
            folder = posixpath.join(folder, rest.pop(0).text)
        elif flag == "-c" and not (rest and _LOOKS.fullmatch(rest.pop(0).text)):
            raise MayWrite("a setting given to git may make it run a program")
    texts = [word.text for word in rest]
    if texts == ["--version"]:
        return folder, "version", Given()
    length = 2 if " ".join(texts[:2]) in _READS and len(texts) > 1 else 1
    action = " ".join(texts[:length])
    if action not in _READS or action.count(" ") != length - 1:
        raise MayWrite(f"git {action[:40]} is not known only to read")
    return folder, action, _READS[action].split(f"git {action}", rest[length:])


def git_reads(arguments: Sequence[Word]) -> list[Word]:
    """The paths that it may read, of which the first is its folder. Raises MayWrite."""
    folder, action, given = _split(arguments)
    operands, texts = given.operands, [word.text for word in arguments]
    if any(map(_SIGNATURE.search, texts)):
        raise MayWrite("git runs gpg to check a signature")
    if any(map(_ABOVE.search, [*(word.text for word in operands), *given.flags.get("-L", ())])):
        raise MayWrite("git may look above the working folder")
    if action in ("branch", "tag"):
        changes = operands and not given.has(*_LISTS)
    elif action in ("config", "symbolic-ref"):
        name = re.fullmatch(r"HEAD|[\w-]+\.[\w./-]+", operands[0].text) if operands else True
        changes = len(operands) > 1 or not (name or given.has("--get-regexp"))
    else:
        changes = operands and action in ("remote", "reflog")
    if changes:
        raise MayWrite(f"git {action} changes something when it is given a name")
    if action == "config" and not given.has("--local"):
        named = operands and _PLAIN_SETTING.fullmatch(operands[0].text)
        if not named or given.has("--get-regexp"):
            raise MayWrite("git config also reads the user's own settings")
    if action != "blame":  # whose -L names no file
        files = (each.rpartition(":")[2] for each in given.flags.get("-L", ()))
        operands = [*operands, *map(Word, files)]
    if action == "grep" and not given.has("-e") and operands and not operands[0].pattern:
        operands = operands[1:]
    return [Word(posixpath.join(folder, text), pattern) for text, pattern in (Word("."), *operands)]


def git_limits(arguments: Sequence[Word]) -> tuple[str, ...] | None:
    """In a subfolder of a repository, much of git shows the files of the whole repository.

    None if this read does not. Otherwise, its operands that would limit it if they were paths.
    Commit messages and the names of branches are the subfolder's own history too.
    """
    _, action, given = _split(arguments)
    texts = [word.text for word in given.operands]
    texts = texts[action == "grep" and not given.has("-e") :]
    here = [text for text in texts if _FROM_HERE.fullmatch(text)]
    # Such as HEAD:path, which starts from the top, or :!path, which is everything else.
    from_top = any(":" in text or "^{" in text for text in texts if text not in here)
    if (
        (from_top and action not in ("branch", "tag"))
        or given.has("--full-tree")
        or any(given.flags.get("--relative", ()))
        or (action == "status" and given.has("-v", "--verbose"))
        or action in ("stash show", "submodule status")
    ):
        return ()
    if action == "cat-file" or (action == "show" and here):
        return None if here == texts else ()
    silent = action in _HISTORIES or (action == "show" and given.has("-s", "--no-patch"))
    shows = given.has(*_SHOW_FILES) if silent else action in _WHOLE_TREE
    if not shows or given.has("--relative", "-L"):
        return None
    if "--" in (all_texts := [word.text for word in arguments]):
        return None if all_texts[all_texts.index("--") + 1 :] else ()
    return tuple(texts)
