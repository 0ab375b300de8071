"""The sample project: its files, the requests that the demo makes, and the script for each."""

from collections.abc import Callable, Mapping
from typing import Any

from coterie.app.demo.turn import Move, Turn

_BUG = "    return subtotal - percent\n"
_MENDED = "    return subtotal * (100 - percent) // 100\n"
_RULE = "Prices are kept in whole cents"
FILES = {
    "README.md": "# Corner shop\n\nA sample project for Coterie's demo.\n",
    "CHANGELOG.md": "# Changelog\n\n## Unreleased\n\n## 1.0\n\n- First release.\n",
    "shop/cart.py": (
        'CODES = {"SPRING": 10, "FRIEND": 25}\n\n\n'
        "def total(prices: list[int], code: str | None = None) -> int:\n"
        "    subtotal = sum(prices)\n"
        f"    percent = CODES.get(code, 0)\n{_BUG}"
    ),
    "tests/test_cart.py": (
        "from shop.cart import total\n\n\n"
        "def test_no_code():\n    assert total([500, 1500]) == 2000\n\n\n"
        'def test_spring():\n    assert total([500, 1500], "SPRING") == 1800\n'
    ),
}

FIX = "Discount codes give the wrong total. Fix it and get a review."
DECIDE = f"{_RULE}, never as floats. Record that decision."
CHANGELOG = "Add the discount fix to the changelog."
LIST_CODES = "List the discount codes"
FIND_TESTS = "Find what the cart's tests cover"
LOAD_TEST = "Load-test the checkout"
DOCUMENT = "Document the codes in the README"
PROOFREAD = "Proofread the README"
REPORT = "Report the sections of the changelog."
_REVIEW = "Check the new discount line in `shop/cart.py`."

Script = Callable[[Turn], Move]


def script_for(request: str) -> Script | None:
    """The request may follow a mention, and comes ahead of whatever Coterie adds."""
    first = request.partition("\n")[0]
    return next((script for asked, script in _SCRIPTS.items() if first.endswith(asked)), None)


def _fix(turn: Turn) -> Move:
    match turn.steps:
        case []:
            reads = [("read_file", {"path": path}) for path in FILES if path.endswith(".py")]
            return Move(calls=reads)
        case [_]:
            return Move(
                calls=[("edit_file", {"path": "shop/cart.py", "old": _BUG, "new": _MENDED})]
            )
        case [_, [edit]] if edit.failed:
            return Move(f"I changed nothing. {edit.result}")
        case [_, _]:
            return Move(calls=[("handoff", {"agent": "reviewer", "task": _REVIEW})])
        case [_, _, _]:
            question = (
                "Fixed and reviewed. The code took off 10 **cents** instead of 10 **percent**:\n\n"
                f"```diff\n-{_BUG}+{_MENDED}```\n\n"
                "A part of a cent now goes to the customer. Is that what you want?"
            )
            options = ["Yes, round down", "No, round to the nearest cent"]
            return Move(calls=[("ask", {"question": question, "options": options})])
    return Move(f"Noted: “{turn.steps[-1][0].result}”. The script for this thread ends here.")


def _one_step(tool: str, arguments: Mapping[str, Any], answer: str) -> Script:
    """One call, and then `answer` around its result."""

    def script(turn: Turn) -> Move:
        if not turn.steps:
            return Move(calls=[(tool, arguments)])
        called = turn.steps[0][0]
        return Move(called.result if called.failed else answer.format(called.result.strip()))

    return script


def _finding(pattern: str, path: str, answer: str, language: str = "") -> Script:
    return _one_step(
        "grep", {"pattern": pattern, "path": path}, f"{answer}\n\n```{language}\n{{}}\n```"
    )


def _adding(path: str, after: str, text: str) -> Script:
    return _one_step("edit_file", {"path": path, "old": after, "new": f"{after}\n{text}"}, "{}")


_DECISION = {
    "kind": "decision",
    "title": _RULE,
    "text": "Every price is an integer.\n\n## Rationale\n\nA float cannot hold most amounts.",
    "said": f"{_RULE}, never as floats.",
}
_SCRIPTS: Mapping[str, Script] = {
    FIX: _fix,
    _REVIEW: _finding(
        "return ", "shop", "Looks right: it scales first, and stays in whole cents.", "python"
    ),
    DECIDE: _one_step("record", _DECISION, "{}"),
    CHANGELOG: _adding(
        "CHANGELOG.md", "## Unreleased\n", "- Discount codes take off a percentage.\n"
    ),
    LIST_CODES: _finding("^CODES", "shop", "They are defined in one place:", "python"),
    FIND_TESTS: _finding("def test_", "tests", "These are the tests:"),
    LOAD_TEST: _one_step("board_block", {"reason": "There is no staging server to test."}, "{}"),
    DOCUMENT: _adding("README.md", "demo.\n", "SPRING takes off 10%, and FRIEND 25%.\n"),
    PROOFREAD: _one_step("read_file", {"path": "README.md"}, "It now reads:\n\n```\n{}\n```"),
    REPORT: _finding("^## ", "CHANGELOG.md", "The changelog has these sections:"),
}
