"""No scenario of tests/scenarios gets a wrong answer, with or without the names of frameworks."""

import pytest
import scenarios

# Debian 12's packages of these are too old for the scenarios. `make scenarios` runs them too.
LEFT_OUT = ("rust_", "node_")
# Of those with several processes, or with tasks, these are enough to keep each mechanism at work.
CHOSEN = ("tiers_backup_", "tiers_ledger_", "tiers_release_", "tiers_syslog_", "tiers_deploy_",
          "tasks_go_sql_", "tasks_go_tenant_", "tasks_asyncio_frozen_", "tasks_asyncio_device_")
SCRIPTS = [script for script in sorted(scenarios.HERE.glob("*.sh"))
           if not script.name.startswith((*LEFT_OUT, "tiers_", "tasks_"))
           or script.name.startswith(CHOSEN)]
# For these, "cannot tell" is the best that lockprof does today.
UNDECIDED = {"c_camera_recorder", "c_router", "cpp_tick_journal", "python_redis_lease",
             "redis_idle_queues"}


@pytest.mark.alone
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_first_screen_is_right(script, tmp_path):
    recording = tmp_path / "run.lockprof"
    scenarios.record(script, recording)
    outcome, nameless = scenarios.judge(recording), scenarios.judge(recording, knows_names=False)
    allowed = [scenarios.RIGHT, *[scenarios.CANNOT_TELL] * (script.stem in UNDECIDED)]
    assert scenarios.score(script, outcome) in allowed, outcome.screen
    assert scenarios.score(script, nameless) != scenarios.WRONG, nameless.screen
