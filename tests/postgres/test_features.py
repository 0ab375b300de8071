"""The features' own tests that lean most on SQL, run again on PostgreSQL."""
# ruff: noqa: F401

import pytest

from tests.api.test_chat_and_tasks import (
    test_attachments_go_up_and_come_down_unable_to_run,
    test_messages_and_requests_come_in_pages,
)
from tests.api.test_openai import test_the_stream_is_the_answer_through_children_and_failed_attempts
from tests.board.test_cards import (
    test_cards_in_a_project_use_its_folder_and_slots_by_priority,
    test_dependencies_order_the_work_pass_results_on_and_refuse_cycles,
    test_paging_meets_each_card_once_and_bad_input_files_nothing,
)
from tests.memory.test_search import (
    test_edited_and_forgotten_words_are_gone_and_agents_are_apart,
    test_words_are_found_in_any_script_and_after_a_reindex,
)
from tests.schedules.test_schedules import (
    test_each_slot_runs_once_as_its_own_request_and_downtime_owes_one,
)
from tests.teamwork.conftest import room
from tests.teamwork.test_handoffs import test_the_asker_resumes_once_with_every_answer
from tests.teamwork.test_posting import (
    test_a_role_hears_what_it_missed_once_and_never_itself,
    test_threads_are_paged_by_latest_activity,
)

pytestmark = pytest.mark.usefixtures("on_postgres")
