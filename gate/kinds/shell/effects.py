"""What a command is known to do, for marks on a card. No ruling rests on these lists."""

from __future__ import annotations

import posixpath
import re

from gate.kinds.kind import MayWrite, words
from gate.kinds.shell.programs import paths_read
from gate.kinds.shell.syntax import Command

_WRAPPERS = words("sudo doas env time nohup nice timeout xargs command exec")
_INSTALLERS = (
    "pip3?|pipx|uv( pip| tool)?|poetry|npm|pnpm|yarn|bun|cargo|gem|go|brew|apt(-get)?|"
    + ("apk|dnf|yum|conda|mamba|composer|bundle")
)
_EFFECTS = {
    "deletes": r"""rm|rmdir|unlink|shred|truncate | find\ .*(-delete|-exec\ rm) | rsync\ .*--delete
        | git\ (rm|clean|restore|reset\ .*--hard|checkout\ (.*\ )?(--|\.)|stash\ (drop|clear)
               |(branch|tag)\ (.*\ )?-[dD]|push\ (.*\ )?(-f|--force\S*|--delete))
        | (docker|kubectl)\ (.*\ )?(rm|rmi|prune|delete) | make\ (.*\ )?clean""",
    "writes": r"""mv|cp|tee|touch|mkdir|ln|chmod|chown|dd|patch|install|tar|unzip|zip|gzip|gunzip
        | (sed|perl)\ (.*\ )?(-[a-zA-Z]*i\S*|--in-place\S*) | sort\ (.*\ )?(-[a-z]*o\S*|--output\S*)
        | (curl|wget)\ (.*\ )?-[a-zA-Z]*[oO]
        | git\ (add|commit|checkout|switch|merge|rebase|reset|revert|stash(?!\ (list|show))|apply
               |cherry-pick|init|mv|pull|push|clone)""",
    "installs": rf"(?-x:({_INSTALLERS}) (-\S+ )*(install|add|i|ci|get|sync|upgrade))|npx|uvx",
    "network": r"""curl|wget|ssh|scp|sftp|rsync|nc|ncat|telnet|ftp|ping|dig|nslookup|gh|aws|gcloud
        | az|kubectl | git\ (push|pull|fetch|clone|ls-remote) | (npm|cargo)\ publish
        | docker\ (push|pull)""",
}
_PATTERNS = {name: re.compile(f"(?:{each})(?: |$)", re.X) for name, each in _EFFECTS.items()}


def effects_of(command: Command) -> list[str]:
    """Some of deletes, writes, installs and network; or else "reads" or "runs"."""
    texts = command.texts
    while texts and posixpath.basename(texts[0]) in _WRAPPERS:
        texts = texts[1:]
        while texts and re.match(r"-|\d|\w+=|\{\}", texts[0]):
            texts = texts[1:]
    line = " ".join([*map(posixpath.basename, texts[:1]), *texts[1:]])[:500]
    line = re.sub(r"^python[\d.]* -m |(?<=^git )(-[Cc] \S+ |--\S+ )+", "", line)
    found = [
        name
        for name, pattern in _PATTERNS.items()
        if pattern.match(line) or (name == "writes" and command.outputs)
    ]
    return found or ["reads" if _reads(command) else "runs"]


def _reads(command: Command) -> bool:
    try:
        if command.words and command.texts[0] != "cd":
            paths_read(command.words, fed_names=True)
    except MayWrite:
        return False
    return bool(command.words)
