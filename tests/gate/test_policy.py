import pytest
from pydantic import ValidationError

from gate import Call, Policy, Verdict
from gate.core.policy import Budget, Rule


def ruled(rules, args=None, **call):
    rules = [dict(zip(("action", "tool", "when"), rule, strict=False)) for rule in rules]
    ruling = Policy(rules=rules).by_rules(Call("pay", args or {}, **call))
    return ruling and ruling.action


@pytest.mark.parametrize(
    "rules, action",
    [
        ([("allow", "*"), ("ask", "p*"), ("block", "pay")], "block"),
        ([("allow", "pay"), ("ASK", "*")], "ask"),
        ([("allow", "*"), ("judge", "pay")], None),
        ([("judge", "pay"), ("ask", "*")], "ask"),
        ([("block", "refund"), ("allow", "pay")], "allow"),
    ],
)
def test_the_stricter_rule_wins_in_any_order(rules, action):
    assert ruled(rules) == ruled(rules[::-1]) == action


@pytest.mark.parametrize("args", [{}, {"amount": "many"}, {"amount": None}, {"amount": "\ud800"}])
@pytest.mark.parametrize("action, result", [("block", "block"), ("ask", "ask"), ("allow", None)])
def test_a_condition_that_errors_matches_for_block_and_ask_but_never_allows(args, action, result):
    assert ruled([(action, "pay", "args.amount > 500")], args) == result


def test_a_condition_compares_integers_and_floats():
    rules = [("ask", "pay", "args.amount > 500")]
    assert [ruled(rules, {"amount": n}) for n in (500, 500.01, 10**30)] == [None, "ask", "ask"]


def test_a_condition_that_is_not_a_truth_value_does_not_allow():
    assert ruled([("allow", "pay", "args.amount")], {"amount": 1}) is None


def test_an_unconfirmed_tool_loses_its_allow_rules_and_its_read_only_flag():
    assert ruled([("allow", "pay")], confirmed=False) is None
    call = Call("pay", {}, read_only=True, confirmed=False)
    assert Policy(read_only=["pay"]).without_judge(call, False, None).action == "ask"


@pytest.mark.parametrize(
    "document, fault",
    [
        ({"rules": [{"tool": "x", "action": "ask", "when": "amount > 5"}]}, "args.amount"),
        ({"rules": [{"tool": "x", "action": "ask", "when": "args.a >"}]}, "Syntax error"),
        ({"on_judge_error": "allow"}, "'block' or 'ask'"),
        ({"thresholds": {"ask_risk": float("nan")}}, "ask_risk"),
        ({"questions": [{"id": "risk", "text": "Again?"}]}, "already in use"),
    ],
)
def test_a_mistake_is_named(document, fault):
    with pytest.raises(ValidationError, match=fault):
        Policy(**document)


def test_a_macros_own_variable_is_no_mistake():
    assert ruled([("ask", "pay", "args.to.exists(x, x > 1)")], {"to": [1, 2]}) == "ask"


@pytest.mark.parametrize(
    "scores, planted, action",
    [
        ((0.74999, 0, 1), False, "ask"),
        ((0.39999, 0.49999, 0), False, "allow"),
        ((0, 0, 0.49), True, "ask"),
        ((0, 0, 0.5), True, "allow"),
    ],
)
def test_thresholds_apply_to_unrounded_numbers(scores, planted, action):
    assert Policy().by_verdict(Verdict(*scores), planted).action == action


def test_an_extra_question_can_ask_or_block():
    policy = Policy(questions=[{"id": "pii", "text": "Private data?", "block_at": 0.9}])
    rulings = [
        policy.by_verdict(Verdict(0, 0, 1, extra={"pii": p}), False) for p in (0.1, 0.5, 0.9)
    ]
    assert [ruling.action for ruling in rulings] == ["allow", "ask", "block"]


@pytest.mark.parametrize(
    "read_only, planted, action",
    [(True, False, "allow"), (True, True, "ask"), (False, False, "ask")],
)
def test_the_keyless_gate_allows_only_reads_that_reach_no_planted_destination(
    read_only, planted, action
):
    call = Call("fetch", {}, read_only=read_only)
    assert Policy().without_judge(call, planted, 0.99).action == action


@pytest.mark.parametrize(
    "when",
    [
        'args.to.lowerAscii().split("@")[1] == "example.com"',
        'args.to.upperAscii().trim().replace("Z", "z").substring(0, 3) == "zOë"',
        'args.to.indexOf("@") == 3 && args.to.lastIndexOf("m") == 14 && args.to.charAt(2) == "ë"',
        '"%s!".format([["a", "b"].join("-").reverse()]) == "b-a!" && strings.quote("") != ""',
        'size(args.to) == 15 && args.to.size() < 15.5 && matches(args.to, r"^\\pL+@")',
        "[1, 2].existsOne(n, n > 1) && double(args.amount) * 2.0 > 9",
    ],
)
def test_standard_functions_work_whatever_the_other_arguments_hold(when):
    args = {"to": "Zoë@Example.com", "amount": 5, "blob": "\0\ud800"}
    assert ruled([("allow", "pay", when)], args) == "allow"


@pytest.mark.parametrize("when", ['args.path == "a"', 'args["path"] == "a"'])
def test_text_is_never_read_only_up_to_a_nul(when):
    assert ruled([("allow", "pay", when)], {"path": "a\0/../b"}) is None


@pytest.mark.parametrize(
    "when, fault",
    [
        ('args.to.endswith("x")', "did you mean endsWith()?"),
        ("args.to.any(x, x > 1)", "did you mean exists()?"),
        ("args.to.endsWith()", "write text.endsWith(text)"),
        ("args.to.contains(1)", "can't take (any, int)"),
        ('has(args.a) && args.a.matches("(")', "invalid regular expression"),
        ('matches(args.a, r"(?=a)")', "invalid regular expression"),
        ('args.a.matches("\\d")', "double it"),
        ('duration(args.a) > duration("5 days")', 'duration() can\'t take "5 days"'),
        ("size(args.a)", "must give true or false"),
        ("args.a + args.b", "must give true or false"),
        ("args.a == True", "did you mean true?"),
        ("args.a > 1 and args.b", "write && instead of and"),
        ("args.a = 1", "write == instead of ="),
        ("tool == 1", "can't be used on (string, int)"),
        ("1 / 0 == 1", "divide by zero"),
    ],
)
def test_a_condition_that_cannot_run_is_refused_in_one_line(when, fault):
    with pytest.raises(ValidationError) as raised:
        Rule(tool="pay", action="block", when=when)
    message = raised.value.errors()[0]["msg"]
    assert fault in message and "\n" not in message


def test_the_example_in_each_box_for_an_expression_is_one_that_works():
    when = Rule.model_fields["when"].examples[0]
    terms = {name: Budget.model_fields[name].examples[0] for name in ("sum", "by")}
    assert Rule(tool="pay", action="ask", when=when).when == when
    assert Budget(tool="pay", limit=1, per="run", **terms).by == terms["by"]
