import pytest

from coterie.domain.listings import best_matches

DESCRIPTIONS = {
    "getUser": "One account.",
    "budget_report": "Spending on Google's services, by target.",
    "go-reviewer": "Reviews modules and finds bugs.",
    "listPullRequests": "Open PRs of a GitHub repository.",
    "번역": "문서를 번역합니다.",
}


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("get", ["getUser"]),
        ("Go", ["go-reviewer"]),
        ("bug", ["go-reviewer"]),
        ("reviewing", ["go-reviewer"]),
        ("accounts", ["getUser"]),
        ("pr", ["listPullRequests"]),
        ("github", ["listPullRequests"]),
        ("문서", ["번역"]),
        ("spending user", ["getUser", "budget_report"]),
        (" GETUSER ", ["getUser"]),
        ("(.*", []),
    ],
)
def test_words_match_their_forms_and_short_ones_only_whole(query, names):
    assert best_matches(query, DESCRIPTIONS, 5) == names
