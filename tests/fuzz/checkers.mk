# Ways to look for memory faults: test-sanitize, test-valgrind, test-fuzz and fuzz.

SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
SANITIZED = $(BUILD)/sanitize
AS_SANITIZED = BUILD=$(SANITIZED) CFLAGS="-O1 -g $(SANITIZERS)" \
	LDFLAGS="-static-libasan -static-libubsan"
FUZZ_SECONDS ?= 60
FUZZ_CFLAGS ?= -O1 -gline-tables-only
FUZZ_TARGETS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))

.PHONY: test-sanitize test-valgrind test-fuzz fuzz fuzzers fuzz-targets

# Findings go to files, so that one fails the run even where a test expects lockprof to fail. With
# gcc's shared runtimes, UBSan would ignore log_path. The workloads are built as usual.
test-sanitize:
	@.ci/packages build test
	@$(MAKE) -s -j$$(nproc) $(AS_SANITIZED) all unit-tests
	@echo "Left out: the tests that boot a guest, the fuzz targets, and one whose limit ASan exceeds."
	@findings=$$(mktemp -d) && chmod 1777 $$findings && \
	ASAN_OPTIONS=log_path=$$findings/report G_SLICE=always-malloc \
	UBSAN_OPTIONS=log_path=$$findings/report:print_stacktrace=1 \
	$(MAKE) -s $(AS_SANITIZED) CHECKED='not guest and not limits_address_space' check; \
	status=$$?; grep -rh '' $$findings && status=1; rm -rf $$findings; exit $$status

test-valgrind:
	@.ci/packages build test
	@$(MAKE) -s -j$$(nproc) program
	$(PYTEST) tests/fuzz/memcheck.py $(PYTEST_FLAGS)

test-fuzz:
	@.ci/packages build test
	@$(MAKE) -s -j$$(nproc) all
	$(PYTEST) tests/fuzz --junitxml=$(BUILD)/junit-fuzz.xml $(PYTEST_FLAGS)

fuzz:
	@.ci/packages build test
	@$(MAKE) -s -j$$(nproc) fuzzers
	LOCKPROF_BUILD=$(abspath $(BUILD)) $(PYTHON) tests/fuzz/fuzzing.py $(FUZZ_SECONDS)

# In a folder of their own, from only the sources that they need.
fuzzers:
	@$(MAKE) BUILD=$(BUILD)/fuzz CC=$(CLANG) LDFLAGS=-fsanitize=fuzzer \
		CFLAGS="$(FUZZ_CFLAGS) $(SANITIZERS) -fsanitize=fuzzer-no-link" fuzz-targets

fuzz-targets: $(FUZZ_TARGETS)
$(FUZZ_TARGETS:=.o): $(PPROF).h

$(BUILD)/tests/fuzz/parsers.a: $(BUILD)/tests/fuzz/process.o $(PPROF).o \
		$(addprefix $(BUILD)/src/target/,memory_limit.o remote.o status.o) \
		$(filter-out %/root.o %/encoder.o %/recording.o, \
		$(foreach folder,analysis base flame output profile runtimes store symbols web, \
		$(filter $(BUILD)/src/$(folder)/%,$(OBJECTS))))
	@rm -f $@
	$(AR) rcs $@ $^

$(FUZZ_TARGETS): %: %.o $(BUILD)/tests/fuzz/parsers.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARIES) -o $@
