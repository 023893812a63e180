"""A guest that restricts tracing in one way after another. `make test-packages` runs this."""

import functools
import json
import re
import shutil

import guest
import harness
from privileges import ALL, LEAST, as_nobody, assert_names_the_mutex, findings


def has_kernel_frames(report):
    return any(frame["kernel"] for row in report["stacks"] for frame in row["stack"])


def in_guest(capabilities):
    return "./" + " ".join(as_nobody(capabilities))


# Each step leaves NAME.out, NAME.err and NAME.status. Lockdown is last, as it cannot be undone.
RESTRICTIONS = f"""
    step() {{ name=/out/$1; shift; "$@" >$name.out 2>$name.err; echo $? >$name.status; }}
    step paranoid {in_guest(LEAST)} lockprof doctor
    sysctl kernel.perf_event_paranoid=2
    step least {in_guest(LEAST)} lockprof --json -- sleepy_mutex -d 0.5
    sleepy_mutex -d 600 >/dev/null &
    chmod 700 /workloads
    step all {in_guest(ALL)} lockprof --json -p $! -d 0.5
    step all_doctor {in_guest(ALL)} lockprof doctor
    sysctl kernel.kptr_restrict=2
    step hidden lockprof --offcpu --json -p $! -d 0.5
    step hidden_doctor lockprof doctor
    kill $!
    mount -t securityfs none /sys/kernel/security
    echo confidentiality >/sys/kernel/security/lockdown
    step locked_user {in_guest([])} lockprof doctor
    umount /sys/kernel/security
    step locked lockprof -- true
    step locked_doctor lockprof doctor
"""


@functools.cache
def restricted():
    return guest.run(RESTRICTIONS, cpus=1, files=[shutil.which("setpriv")], timeout_s=300).files


def step(name, status=0):
    out, err, code = (restricted()[f"{name}.{part}"].decode() for part in ("out", "err", "status"))
    assert int(code) == status, out + err
    return out, err


def test_two_capabilities_trace_a_users_own_program():
    out, err = step("least")
    assert_names_the_mutex(json.loads(out))
    assert "CAP_SYSLOG" in err


def test_six_capabilities_trace_roots_program_with_no_limits():
    out, err = step("all")
    assert_names_the_mutex(json.loads(out))
    assert "hidden" not in err
    assert findings(step("all_doctor")[0], "limited") == {}


def test_doctor_explains_that_debian_keeps_perf_for_root():
    assert "perf_event_paranoid at 2" in findings(step("paranoid", 1)[0], "blocked")["perf"]


def test_hidden_kernel_addresses_give_a_warning_and_user_stacks():
    out, err = step("hidden")
    report = json.loads(out)
    assert "kptr_restrict" in err and not has_kernel_frames(report)
    assert any("journal_append" in harness.functions(row["stack"])
               and harness.is_whole(row["stack"]) for row in report["stacks"])
    assert "kptr_restrict=1" in findings(step("hidden_doctor")[0], "limited")["kallsyms"]


def test_lockdown_gives_one_line_with_cause_and_remedy():
    out, err = step("locked", 1)
    assert not out and re.fullmatch(r"lockprof: .*locked down.*; .*lockdown=integrity.*\n", err)
    for name in ("locked_doctor", "locked_user"):
        assert "lockdown=integrity" in findings(step(name, 1)[0], "blocked")["lockdown"]
