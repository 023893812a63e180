# One program for each workloads/NAME.c. The default flags are those of a distribution's build:
# optimised, with tail calls and without frame pointers.
WORKLOAD_CFLAGS ?= -O2 -g -fomit-frame-pointer

WORKLOADS := $(patsubst workloads/%.c,$(BUILD)/workloads/%,$(wildcard workloads/*.c))
WORKLOAD_HEADERS := $(wildcard workloads/harness/*.h)
WORKLOAD_HARNESS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard workloads/harness/*.c))
WORKLOAD_COMPILE = $(CC) -std=gnu11 -D_GNU_SOURCE -pthread $(WARNINGS) $(WORKLOAD_CFLAGS)

$(WORKLOAD_HARNESS): $(BUILD)/%.o: %.c $(WORKLOAD_HEADERS)
	@mkdir -p $(@D)
	$(WORKLOAD_COMPILE) -c -o $@ $<

$(WORKLOADS): $(BUILD)/%: %.c $(WORKLOAD_HARNESS) $(WORKLOAD_HEADERS)
	$(WORKLOAD_COMPILE) -o $@ $< $(WORKLOAD_HARNESS)
