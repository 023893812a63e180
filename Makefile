# `make` builds, `sudo make demo` shows it at work, `sudo make test` tests it.

CLANG ?= clang
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
PYTHON ?= /usr/bin/python3
CFLAGS ?= -O2 -g
PYTEST = LOCKPROF_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest
SIDE_BY_SIDE ?= 3
CHECKED := not guest
DEMO_WORKLOAD := fsync_holder

include src/package/arch.mk

PACKAGES := libbpf libelf libdw glib-2.0 json-c zlib liblzma sqlite3 ncursesw libmicrohttpd \
	libprotobuf-c
WARNINGS := -Wall -Wextra -Wshadow -Wmissing-prototypes -Wformat=2 $(if $(WERROR),-Werror)
# Expanded on use: `make demo` installs pkg-config and the libraries first.
INCLUDES = -std=gnu11 -fsigned-char -D_GNU_SOURCE -Isrc -I. -isystem $(BUILD)/generated \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES)))
LIBRARIES = $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -liberty $(ARCH_LIBRARIES) -lm -pthread
BPF_FLAGS = -target bpf -mcpu=v3 -O2 -g -std=gnu11 -D__TARGET_ARCH_$(ARCH_IN_KERNEL) -I. \
	-idirafter $(SYSROOT)/usr/include/$(MACHINE)-linux-gnu \
	-Wall -Wextra -Wno-unused-parameter $(if $(WERROR),-Werror)

SOURCES := $(filter-out src/commands/main.c src/package/% src/symbols/$(OTHER_ARCH)%, \
	$(wildcard src/*/*.c src/*/*/*.c))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
BPF_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard bpf/*/*.bpf.c))
SKELETONS := $(BUILD)/generated/lockprof.skel.h $(BUILD)/generated/slab.skel.h
PPROF := $(BUILD)/generated/pprof.pb-c
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
NATIVE_CORE := $(filter-out %/settings.o, \
	$(patsubst bpf/core/%.bpf.c,$(BUILD)/native/%.o,$(wildcard bpf/core/*.bpf.c)))

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: bench all program unit-tests demo test test-quick test-guests test-real test-vm stress check \
	validate scenarios clean check-types print-libraries print-tidy-flags print-bpf-flags

all:

include workloads/workloads.mk
include src/package/package.mk
include tests/fuzz/checkers.mk

all: program $(WORKLOADS)
program: $(BUILD)/lockprof
unit-tests: $(UNIT_TESTS) $(BUILD)/tests/symbols/probe $(BUILD)/tests/pictures/scenes
unit-tests: $(BUILD)/tests/unit/go_probe $(BUILD)/tests/unit/asyncio_probe

$(OBJECTS) $(BPF_OBJECTS) $(WORKLOAD_HARNESS) $(PPROF).o $(BUILD)/src/commands/main.o: | $(SYSROOT)

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/generated/lockprof.skel.h: $(filter-out %/slab.bpf.o,$(BPF_OBJECTS))
$(BUILD)/generated/slab.skel.h: $(BUILD)/bpf/hooks/slab.bpf.o
$(SKELETONS): $(BUILD)/generated/%.skel.h:
	@mkdir -p $(@D)
	$(BPFTOOL) gen object $(BUILD)/bpf/$*.o $^
	$(BPFTOOL) gen skeleton $(BUILD)/bpf/$*.o name $*_bpf > $@

$(filter $(BUILD)/src/capture/%,$(OBJECTS)): $(SKELETONS)
$(BUILD)/src/web/assets.o: $(wildcard src/web/*.css src/web/*.html src/web/*.js)

$(PPROF).c $(PPROF).h &: src/output/export/pprof.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(PPROF).o: $(PPROF).c
	$(CC) $(INCLUDES) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

$(BUILD)/src/output/export/pprof.o $(BUILD)/tests/unit/test_properties.o: $(PPROF).h

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(INCLUDES) $(CPPFLAGS) $(WARNINGS) $(CFLAGS) -MMD -MP -c $< -o $@

# The compiler's warnings alone, with no code made.
check-types: $(SKELETONS) $(PPROF).h
	echo $(SOURCES) src/commands/main.c | \
		xargs -n 20 -P $$(nproc) $(CC) $(INCLUDES) $(WARNINGS) -fsyntax-only

$(BUILD)/liblockprof.a: $(OBJECTS) $(PPROF).o
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/lockprof: $(BUILD)/src/commands/main.o $(BUILD)/liblockprof.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARIES) -o $@

$(BUILD)/tests/unit/%: $(BUILD)/tests/unit/%.o $(BUILD)/liblockprof.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARIES) -o $@

$(BUILD)/tests/pictures/scenes $(BUILD)/tests/real/damage_node: %: %.o $(BUILD)/liblockprof.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARIES) -o $@

# The kernel side's core, as ordinary C.
$(BUILD)/native/%.o: bpf/core/%.bpf.c
	@mkdir -p $(@D)
	$(CC) -std=gnu11 -I. -include tests/unit/stand_in.h -Wall -Wno-unknown-pragmas $(CFLAGS) \
		-MMD -MP -c $< -o $@

$(filter $(BUILD)/tests/unit/test_core%,$(UNIT_TESTS)): %: %.o $(NATIVE_CORE) \
		$(BUILD)/tests/unit/stand_in.o $(BUILD)/src/capture/ring.o
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARIES) -o $@

$(BUILD)/tests/symbols/probe: $(BUILD)/tests/symbols/probe.o \
		$(filter $(BUILD)/src/base/% $(BUILD)/src/profile/% $(BUILD)/src/symbols/% $(BUILD)/src/target/%,$(OBJECTS))
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARIES) -o $@

demo:
	@.ci/packages build
	@$(MAKE) -s -j$$(nproc) all
	$(BUILD)/lockprof -- $(BUILD)/workloads/$(DEMO_WORKLOAD) -d 3

# The tests that need no root.
test-quick: program unit-tests
	$(PYTEST) tests/unit tests/recordings -n auto $(PYTEST_FLAGS)

test:
	@tests/may_trace.sh
	@.ci/packages build test
	@$(MAKE) -s -j$$(nproc) all unit-tests
	@$(MAKE) -s check

# Most tests mostly sleep, and run side by side, a file to a process. Those that compare times
# follow, one at a time. Status 5 means that PYTEST_FLAGS chose none of them. At any nice value but
# 0, lockprof does not raise its priority as it starts, which would hold up the other tests.
check: all unit-tests
	nice -n 1 env $(PYTEST) tests --ignore=tests/fuzz -m '$(CHECKED) and not alone' \
		-n $(SIDE_BY_SIDE) --dist loadfile --junitxml=$(BUILD)/junit-side-by-side.xml \
		$(PYTEST_FLAGS); first=$$?; \
	$(PYTEST) tests -m '$(CHECKED) and alone' --junitxml=$(BUILD)/junit-alone.xml $(PYTEST_FLAGS); \
	case $$first$$? in 00 | 05 | 50) ;; *) exit 1 ;; esac

# The oldest kernel that is supported, on both architectures.
test-guests:
	@.ci/packages build test
	@$(MAKE) -s -j$$(nproc) all unit-tests
	$(PYTEST) tests -m 'guest and not left_to_test_vm' --junitxml=$(BUILD)/junit-guests.xml \
		$(PYTEST_FLAGS)

# Real runtimes and servers, which are large to install.
test-real:
	@.ci/packages build test real
	@$(MAKE) -s -j$$(nproc) all $(BUILD)/tests/real/damage_node
	$(PYTEST) tests/real/test_*.py $(PYTEST_FLAGS)

# Debian's kernels under QEMU. For one of them: PYTEST_FLAGS='-k 6.12-rt'.
test-vm:
	@.ci/packages build test
	@$(MAKE) -s -j$$(nproc) all
	$(PYTEST) tests/vm/every_workload.py \
		tests/vm/test_guest.py tests/vm/test_arm64.py tests/vm/arm64_java.py \
		tests/vm/test_stuck_mmap_lock.py tests/vm/test_silent_clocks.py \
		tests/live/test_kernels.py tests/live/test_kernel_names.py $(PYTEST_FLAGS)

stress:
	@.ci/packages build test stress
	@$(MAKE) -s -j$$(nproc) all
	$(PYTEST) tests/vm/stress.py tests/vm/rivals.py \
		tests/vm/preempted.py tests/vm/hook_times.py $(PYTEST_FLAGS)

# With LIBC=debian11, on workloads that are linked against that release's libc.
validate: $(if $(LIBC),program,all)
	$(if $(LIBC),$(PYTHON) tests/vm/libcs.py $(LIBC) $(BUILD) $(notdir $(WORKLOADS)))
	LOCKPROF_BUILD=$(abspath $(BUILD)/$(LIBC)) $(PYTHON) tests/live/validate.py
	$(if $(LIBC),,LOCKPROF_BUILD=$(abspath $(BUILD)) $(PYTHON) tests/live/gains.py)

scenarios:
	@.ci/packages build test real
	@$(MAKE) -s -j$$(nproc) program
	LOCKPROF_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests/live:tests/vm $(PYTHON) tests/scenarios/scenarios.py

$(BUILD)/bench/work: tests/bench/work.c workloads/harness/clock.c
	@mkdir -p $(@D)
	$(CC) -std=gnu11 -D_GNU_SOURCE -I. -O2 -g -fomit-frame-pointer $(WARNINGS) $^ -pthread -o $@

bench:
	@.ci/packages build bench
	@$(MAKE) -s -j$$(nproc) all $(BUILD)/bench/work
	LOCKPROF_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests/live:tests/vm \
		$(PYTHON) tests/bench/bench.py $(BENCH_FLAGS)

clean:
	rm -rf $(BUILD)

print-libraries:
	@echo $(PACKAGES)

print-tidy-flags:
	@echo $(INCLUDES)

print-bpf-flags:
	@echo $(BPF_FLAGS)

-include $(wildcard $(BUILD)/*/*.d $(BUILD)/*/*/*.d $(BUILD)/src/*/*/*.d)
