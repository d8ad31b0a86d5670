"""The uses of git that only read."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from gate.kinds.kind import MayWrite, words
from gate.kinds.shell.options import Options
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


def git_reads(arguments: Sequence[Word]) -> list[Word]:
    """The paths that it may read. Raises Unsure."""
    rest, folder = list(arguments), ""
    while rest and (rest[0].text in _BEFORE or rest[0].text == "-C"):
        if rest.pop(0).text == "-C" and rest:
            if rest[0].pattern:
                raise MayWrite("a pattern stands for git's folder")
            folder = posixpath.join(folder, rest.pop(0).text)
    texts = [word.text for word in rest]
    if texts == ["--version"]:
        return []
    length = 2 if " ".join(texts[:2]) in _READS and len(texts) > 1 else 1
    action = " ".join(texts[:length])
    if action not in _READS or action.count(" ") != length - 1:
        raise MayWrite(f"git {action[:40]} is not known only to read")
    given = _READS[action].split(f"git {action}", rest[length:])
    operands = given.operands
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
    if action == "grep" and not given.has("-e") and operands and not operands[0].pattern:
        operands = operands[1:]
    return [Word(posixpath.join(folder, text), pattern) for text, pattern in (Word("."), *operands)]
