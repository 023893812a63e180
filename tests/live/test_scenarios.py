"""No scenario of tests/scenarios gets a wrong answer, with or without the names of frameworks."""

import pytest
import scenarios

# Debian 12's packages of these are too old for the scenarios. `make scenarios` runs them too.
LEFT_OUT = ("rust_", "node_")
# Of those with several processes, these are enough to keep each way of following at work.
TIERS = ("tiers_backup_", "tiers_ledger_", "tiers_release_", "tiers_syslog_", "tiers_deploy_")
SCRIPTS = [script for script in sorted(scenarios.HERE.glob("*.sh"))
           if not script.name.startswith((*LEFT_OUT, "tiers_")) or script.name.startswith(TIERS)]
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
