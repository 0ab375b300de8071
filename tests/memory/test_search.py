"""Full-text search finds words in any script."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.actions.memory import edit_memory, forget, reindex, remember
from coterie.domain.words import index_terms, query_words
from coterie.queries.memory import search_memories
from tests.support.team import running

FOUND_BY = {
    "회의는 서울에서 매주 열린다": ["서울", "회의", "회의를", "주"],
    "我的猫喜欢吃鱼": ["猫", "喜欢", "猫喜欢什么"],
    "東京タワーでＡＰＩを試す": ["東京", "京", "タワー", "ﾀﾜｰ", "api"],
    "ฉันชอบกินข้าวผัด": ["ข้าว"],
    "मुझे किताब पसंद है": ["किताब"],
    "Встреча с бухгалтером": ["встреча", "бухгалтер"],
    "كَتَبَ الولد": ["كتب"],
    "The Café on Hauptstraße": ["cafe", "HAUPTSTRASSE", "cafe\u0301"],
    "We deployed two libraries": ["deploy", "library", "when is the next deployment?"],
    "Set max_runs=8 in v2.1 NEAR the top": ["max_runs", "v2.1", 'NEAR("top" OR *', "'; top --"],
}


async def search(team, query, agent="lead"):
    found = await team.core.db.read(lambda db: search_memories(db, agent, query))
    return [memory.text for memory in found]


async def test_words_are_found_in_any_script_and_after_a_reindex(tmp_path):
    async with running(tmp_path) as team:
        for text in FOUND_BY:
            await remember(team.core, "lead", text)
        for _ in range(2):
            for text, queries in FOUND_BY.items():
                for query in queries:
                    assert text in (await search(team, query))[:2], query
            for query in ("부산", "狗", "zebra", "", "?!", "\0"):
                assert await search(team, query) == []
            await team.core.db.write(reindex)


async def test_an_old_match_of_a_rare_word_beats_many_of_a_common_one(tmp_path):
    async with running(tmp_path) as team:
        await remember(team.core, "lead", "The internal wiki is on port 81")
        for n in range(260):
            await remember(team.core, "lead", f"The international order {n} is paid")
        for query in ("internal", "where is the wiki order", "the wiki"):
            assert "wiki" in (await search(team, query))[0]
        assert "259" in (await search(team, "order"))[0]


async def test_edited_and_forgotten_words_are_gone_and_agents_are_apart(tmp_path):
    async with running(tmp_path, agents={"lead": {}, "ops": {}}) as team:
        memory = await remember(team.core, "lead", "likes tea")
        assert await search(team, "tea", "ops") == []
        await edit_memory(team.core, "lead", memory.id, "likes coffee")
        assert await search(team, "tea") == []
        assert await search(team, "coffee") == ["likes coffee"]
        await forget(team.core, "lead", memory.id)
        await remember(team.core, "lead", "something else")
        assert await search(team, "coffee") == []


@given(st.text(max_size=40))
def test_a_text_has_every_term_that_it_would_search_for(text):
    terms = set(index_terms(text))
    assert all({*word.exact, *word.loose} <= terms for word in query_words(text))
    assert all(re.fullmatch(r"(?:[a-z0-9]|[^\x00-\x7f§])+", term) for term in terms)


@pytest.mark.parametrize("text", ["a" * 100_000, "猫" * 100_000])
def test_no_term_is_too_long_for_an_index(text):
    assert max(map(len, index_terms(text))) <= 48
