import os
import random
import shutil
import subprocess

import pytest

from gate.core.call import Call
from gate.core.policy import Policy
from gate.kinds import kind_of, only_reads
from gate.kinds.functions import FUNCTIONS
from gate.kinds.shell.links import doubt_about

READS = r"""
ls
ls -la src/ tests
ls -R | head -50
ls src/*.py 2>/dev/null
ls /work/src
pwd && ls -1
cat a.txt b.txt
cat -n src/app.py | sed -n '10,40p'
cat "my notes.txt"
cat src/*.{py,js}
head -n 20 a.txt; echo "---"; tail -5 b.txt
tail -n +2 a.txt | cut -d, -f1 | sort | uniq -c | sort -rn | head
wc -l < a.txt
wc -l *.txt
grep -rn "def main" . --include=*.py
grep -rnE 'foo|bar' src --exclude-dir=node_modules 2>&1 | head -20
grep -A3 -B 2 -i "/api/" src/app.py || true
grep -v "^$" a.txt
grep -R "a\|b" src
grep -c -- --force a.txt
rg -n "TODO" -g '*.py' src
rg --files | wc -l
rg -l main | xargs wc -l
find . -name "*.py" -not -path "./.git/*" | head
find . -type f \( -name '*.py' -o -name '*.js' \) -maxdepth 2
find src -name '*.py' -exec wc -l {} +
find . -name '*.py' -exec grep -l main {} \;
find . -name '*.py' -print0 | xargs -0 grep -n main
find . -name '*.py' | grep -v test | sort | xargs cat
sed -n '/def main/,/^$/p' src/app.py
sed -n -e 1p -e '$p' a.txt
sed 's/[0-9]*$//; s|a|b|g' a.txt
awk '{print $1}' a.txt
awk -F, 'NR>1 && $2 > 5 {s+=$2} END {printf "%.1f\n", s/NR}' a.txt
awk '/^def /{print FILENAME": "$0}' src/app.py
jq -r '.scripts | keys[]' package.json
cd src && ls && cat ../a.txt
cd /work && git status
(cd src; ls)
git status --short
git --no-pager log --oneline -10
git log -n 5 --pretty=format:'%h %s' --stat -- src/
git diff HEAD~1..HEAD --name-only
git diff --cached
git show HEAD:a.txt
git -C src blame -L 1,5 app.py
git branch -a
git branch --list 'fix/*'
git rev-parse --abbrev-ref @{u}
git remote -v
git stash list
git config --get user.name
git ls-files | xargs wc -l
git grep -n main
diff -u a.txt b.txt
du -sh *
stat a.txt
file a.txt
xxd -l 64 a.txt
tree -L 2 -I node_modules
[ -f a.txt ] && echo yes || echo no
test -d src; echo $?
if [ ! -e x ]; then echo missing; fi
which python && python --version
sort -t, -k2,2n a.txt # by size
ls >/dev/null 2>&1
sleep 0 && cat .env* src/**/*.py
grep -l main src/*.py | xargs -I{} basename {}
git diff-index --cached --name-only HEAD
od -w8 a.txt
grep -rn a . --exclude-dir={node_modules,.git}
[[ -f a.txt ]] && echo yes
git -c color.ui=never -c core.pager=cat log -3
git config --local --list
yq -r '.services.web' a.yml
zcat a.gz | head
jq -r --arg k test '.scripts[$k]' package.json
tar -tzf a.tgz
unzip -l a.zip
""".strip().split("\n")
READS += ["ls\ncat a.txt", "grep -rn main \\\n  src", "echo \"$(cat <<'E'\nrm a.txt\nE\n)\""]

OTHERS = r"""
rm a.txt
git status && make clean
ls > out
ls >> a.txt
ls 2>err
ls >& out
ls >| out
cat <> out
ls &>/dev/null touch out
ls >/dev/null/../../tmp/x
cat a.txt | tee out
echo $(touch out)
echo "`touch out`"
cat <(touch out)
echo ${x:=y}
echo $HOME
env
PAGER=touch git log
ls &
./ls
"git status"
sort -o out a.txt
sort -ro out a.txt
sort --out=out a.txt
sort --compress-program=sh a.txt
sort *
sort {-o,out} a.txt
uniq a.txt out
uniq ./*.txt
xxd a.txt out
xxd -ps a.txt out
xxd a.txt -p
uniq a.txt -c
sed 'w out' -e p
tree -Lo 2 out
tree -o out
file -C -m a.txt
sed -i s/a/b/ a.txt
sed -n 'w out' a.txt
sed 's/a/b/w out' a.txt
sed 's/a/touch out/e' a.txt
sed -n '1e touch out' a.txt
sed -n 's/[/]/p/w out' a.txt
sed -n 1p a.txt -i
sed -n 1p *.txt
sed -f a.txt b.txt
awk '{print > "out"}' a.txt
awk '{print $1 | "sh"}' a.txt
awk 'BEGIN{system("touch out")}'
awk '{if (1) /"/; print > "out"; x = /"/}' a.txt
awk -i inplace 1 a.txt
jq -n env
jq -n --arg a . env
find . -delete
find . -exec rm {} +
find . -exec sort -o out {} \;
find . -exec cat {} + -delete
find . -fprint out
find * -name a
find -L .
rg --pre sh x
ls | xargs rm
echo /etc/passwd | xargs cat
find . | xargs sort
git -c core.pager=sh log
git diff --output=out
git log --author -- --output=out
git diff --ext-diff
git grep -O x
git branch new
git branch -D main
git tag v1
git stash
git config user.name x
git remote add a b
git reflog expire --all
git symbolic-ref HEAD refs/heads/x
git -C .. status
printf -v x y
printf %n PATH
test -v 'a[$(touch out)]'
date -s now
hostname x
cat ../x
cat /etc/passwd
cat /work/../etc/passwd
cat /workshop/x
cat ~/.ssh/id_rsa
cat .*/x
cat .*[!x]/etc/passwd
cat **/../x
cat =ls
od -w /etc/passwd
ls -I /etc
rg -l --json x | xargs cat
git show HEAD:../x
git diff -- :/
git log -L1,2:../x
git log --format=%G?
cat {/etc/passwd,a}
cat < /etc/passwd
grep -f /etc/passwd a.txt
grep -e x /etc/passwd
cd .. && ls
cd && ls
cd src; cat ../x
true || cd src && cat ../x
(cd src) && cat ../x
cd src | cat ../x
ls() { rm a.txt; }
python -c 'print(1)'
curl example.test
ls 'open
git -c core.fsmonitor=sh status
git config --list
git config --get-regexp user.name
git config http.extraheader
git log -L1,2:/etc/passwd
git log -L1,2:src/../../x
[[ -v 'a[$(touch out)]' ]]
cat {.,a}./x
yq -i .a a.yml
yq 'load("a.txt")' a.yml
tar -xzf a.tgz
tar -tf a.tgz --index-file=out
tar -tf /etc/a.tgz
unzip a.zip
""".strip().split("\n")
OTHERS += ["ls\n\\rm a.txt", "ls\n\\\nrm a.txt", "sort -\\\no out", "ls\rrm x", ""]


def reads(line, **facts):
    call = Call("run", {"command": line}, **{"kind": "shell", "folder": "/work"} | facts)
    return only_reads(call, Policy())[0]


@pytest.mark.parametrize("line", READS)
def test_an_everyday_read_only_reads(line):
    assert reads(line)


@pytest.mark.parametrize("line", OTHERS)
def test_a_line_that_may_write_or_leave_the_folder_is_no_read(line):
    assert not reads(line)


def test_the_network_is_not_inside_even_the_root_folder():
    assert reads("cat < /notes.txt", folder="/")
    assert not reads("cat < /dev/tcp/example.test/80", folder="/")
    assert not reads("gawk 1 /inet/tcp/0/example.test/80", folder="/")


def test_a_commit_message_in_a_quoted_here_document_is_plain_text():
    def commits(message, end="'EOF'"):
        line = f'git add . && git commit -m "$(cat <<{end}\n{message}\nEOF\n)" && git status'
        return FUNCTIONS["readsOrRuns"].run(line, ["git add", "git commit"], "/work")

    assert commits("fix(api): don't retry\n\nIt hung.")
    assert commits('Rename `a` to "$b"')
    assert not commits("$HOME", end="EOF")
    assert not commits("a\nEOF\nrm a.txt")
    assert not commits("a\nEO\\\nF\nrm a.txt")
    assert not commits("a) `rm a.txt`")


def test_other_arguments_of_the_tool_count():
    def read(**args):
        return only_reads(Call("run", args), Policy(kinds={"run": "shell"}))[0]

    assert read(command="ls", timeout=5, cwd="src")
    assert read(line="ls")
    assert read(commands=["ls", "pwd"])
    assert not read(command="ls", cwd="/etc")
    assert not read(command="ls", env={"LD_PRELOAD": "x"})
    assert not read(command=["uniq", "ls", "pwd"])
    assert not read(commands=["echo '", "rm x", "'"])


def test_a_huge_line_is_not_parsed():
    call = Call("run", {"command": "ls | " * 200_000 + "ls"}, kind="shell")
    assert only_reads(call, Policy()) == (
        False,
        "It may do more than read: it is too long to check.",
    )


def test_each_command_is_marked_with_what_it_does():
    line = "cd a && pip install x; sudo rm -r b | tee c; echo $(curl h) > d; pytest"
    steps = kind_of(Call("run", {"command": line}), Policy()).steps
    assert [(step.source, *step.effects) for step in steps] == [
        ("cd a", "reads"),
        ("pip install x", "installs"),
        ("sudo rm -r b", "deletes"),
        ("tee c", "writes"),
        ("echo $(curl h) > d", "writes"),
        ("curl h", "network"),
        ("pytest", "runs"),
    ]


def test_a_link_out_of_the_folder_is_found_on_the_disk(tmp_path):
    (work := tmp_path / "work").mkdir()
    (work / "src").mkdir()
    (work / "src/a.txt").write_text("a")
    (work / "src/out.txt").symlink_to(tmp_path / "secret")
    (work / "up").symlink_to(tmp_path)
    for line in ("cat src/out.txt", "cat src/*.txt", "cd up && ls", "cat up/../x", "grep -R a src"):
        assert doubt_about(line, str(work)) == "a link leads out of the working folder", line
    for line in ("cat src/a.txt", "grep -r a .", "ls"):
        assert not doubt_about(line, str(work))
    assert doubt_about("cat out.txt", str(work), current=str(work / "src"))
    assert doubt_about("ls", str(work), current=str(tmp_path))


@pytest.mark.parametrize(
    ("line", "follows"),
    [
        ("find . -name '*.txt' | xargs cat", True),
        ("find | sort | xargs grep a", True),
        ("find src -exec cat {} +", True),
        ("find . ! -type f -exec cat {} +", True),
        ("find . -name '*.py' -o -iname '*.TXT' | xargs cat", True),
        ("find . -exec cat {} + -type f", True),
        ("find . -type d | xargs grep -R a", True),
        ("git ls-files | xargs cat", True),
        ("cat **/*.txt", True),
        ("find . -name '*.txt'", False),
        ("find . -name '*.py' -not -path './.git/*' | xargs cat", False),
        ("find . -type f \\( -name '*.py' -o -name '*.txt' \\) -exec cat {} +", False),
        ("grep -rl a . | xargs cat", False),
        ("cat **/*.py", False),
    ],
)
def test_a_link_counts_when_its_name_is_handed_to_a_program_that_opens_it(tmp_path, line, follows):
    (tmp_path / "work/src/deep").mkdir(parents=True)
    (tmp_path / "work/src/deep/out.txt").symlink_to(tmp_path / "secret")
    assert reads(line)
    assert bool(doubt_about(line, str(tmp_path / "work"))) == follows


SHOW_THE_REPOSITORY = """git status | git status -v . | git diff | git diff HEAD~1 -- | git show
    | git log -p | git log --stat | git log --name-only | git show HEAD:hush.txt | git diff main
    | git cat-file -p HEAD:hush.txt | git ls-tree --full-tree HEAD | git diff -- ':!a.txt'
    | git show HEAD HEAD:./a.txt | git diff --relative=hush.txt | cd src && git diff
    | git -C src whatchanged | git show HEAD^{tree} -- ."""
KEEP_TO_THE_FOLDER = """git status . | git diff a.txt | git diff HEAD~1 -- src | git log --oneline
    | git log -p --relative | git show HEAD:./a.txt | git show -s | git show --stat -- .
    | git grep -n 'a:*' | git ls-files | git ls-tree -r HEAD | git blame a.txt | git branch -vv
    | git log -L1,1:a.txt | git -C src diff . | git rev-parse HEAD"""


def test_in_a_subfolder_of_a_repository_git_asks_before_it_shows_other_files(tmp_path):
    (work := tmp_path / "work").mkdir()

    def output(line):
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
        return subprocess.check_output(line, shell=True, cwd=work, env=env, text=True)

    change = "echo a hush >> ../hush.txt; echo a >> a.txt; echo a >> src/b.txt"
    commit = f"{change}; git add ..; git -c user.name=a -c user.email=a@b commit -qm a"
    output(f"mkdir src; git init -qb main --template= ..; {commit}; {commit}")
    output(f"{change}; git add ..; {change}")
    for lines, shows in ((SHOW_THE_REPOSITORY, True), (KEEP_TO_THE_FOLDER, False)):
        for line in map(str.strip, lines.split("|")):
            assert ("hush" in output(line)) == shows, line
            assert reads(line, doubt=doubt_about(line, str(work))) != shows, line
            assert reads(line) and not doubt_about(line, str(tmp_path), current=str(work)), line


# No piece names a place outside the throwaway folder, or a program that uses the network.
PIECES = [
    *[
        ";",
        "&&",
        "||",
        "|",
        "&",
        ">",
        ">>",
        "2>",
        "&>",
        "<",
        "(",
        ")",
        "{",
        "}",
        "!",
        "#",
        "\\",
        "'",
        '"',
        "`",
        "$(",
        "$",
        "*",
        "--",
        "-",
        "-o",
        "-i",
        "-delete",
        "-exec",
        "-fprint",
        "-w",
        "-D",
        "-d",
        "-O",
        "-c",
        "-f",
        "-e",
        "-n",
        "--output=out",
        "--output",
        "--in-place",
        "out",
        "a.txt",
        "b.txt",
        "touch",
        "rm",
        "tee",
        "sort",
        "uniq",
        "sed",
        "{}",
        "+",
        "\\;",
        "w\\",
        "out",
        ";w\\",
        "out",
        "/w\\",
        "out",
        '>"out"',
        "2>/dev/null",
        "&>/dev/null",
        "{-o,out}",
        "new",
    ],
    *("\n", "\\\n", "\n\\", "\t", " touch out ", ";touch out;", "\ntouch out\n", "w out"),
]
_CONTAINED = [
    line
    for line in READS + OTHERS
    if not any(
        s in line for s in ("..", "~", "/etc", "/tmp", "/work", "curl", "date", "hostname", "cd &&")
    )
]


def generated(chance):
    line = chance.choice(_CONTAINED)
    for _ in range(chance.randint(1, 3)):
        gaps = [at for at, char in enumerate(line + " ") if char == " "]
        at = chance.choice(gaps) if chance.random() < 0.6 else chance.randint(0, len(line))
        piece = chance.choice(PIECES if chance.random() < 0.85 else _CONTAINED)
        line = line[:at] + chance.choice(["", " "]) + piece + chance.choice(["", " "]) + line[at:]
    return line


def state_of(folder):
    """Git's index is a cache that `git status` refreshes."""
    paths = (path for path in folder.rglob("*") if path.name != "index")
    return {
        path: path.is_file() and (path.stat().st_mtime_ns, path.stat().st_mode) for path in paths
    }


def test_no_generated_line_that_passes_changes_anything(tmp_path):
    work = tmp_path / "work"
    (work / "src").mkdir(parents=True)
    for name in ("a.txt", "b.txt", "src/app.py", "-oout", "-i.txt", "-delete", "--output=out"):
        (work / name).write_text("touch out\na,1\n")
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    setup = (
        "git init -q --template= && git add . && git -c user.name=a -c user.email=a@b commit -qm a"
    )
    subprocess.run(setup, shell=True, cwd=work, env=env, check=True)
    shells = [path for name in ("bash", "dash") if (path := shutil.which(name))]

    def run(shell, line):
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run([shell, "-c", line], cwd=work, env=env, timeout=20, **quiet)

    chance, before = random.Random(17), state_of(tmp_path)
    lines = {generated(chance) for _ in range(int(os.environ.get("ORACLE_LINES", 3000)))}
    passed = sorted(line for line in lines if reads(line, folder=str(work)))
    for line in passed:
        for shell in shells:
            run(shell, line)
        assert state_of(tmp_path) == before, line
    print(f"{len(passed)} of {len(lines)} lines passed, and were run")
    assert len(passed) > len(lines) / 20
    run(shells[0], "sort a.txt -oout")
    assert state_of(tmp_path) != before  # so the oracle can see a write
