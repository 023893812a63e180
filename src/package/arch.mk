# What differs between architectures. On x86-64, `make ARCH=arm64` builds into build/arm64.

arch_name = $(patsubst aarch64,arm64,$(patsubst amd64,x86_64,$(1)))
HOST_ARCH := $(call arch_name,$(shell uname -m))
override ARCH := $(call arch_name,$(or $(ARCH),$(HOST_ARCH)))

ifeq ($(ARCH),x86_64)
MACHINE := x86_64
ARCH_IN_KERNEL := x86
ARCH_IN_DEBIAN := amd64
ARCH_LIBRARIES := -lZydis
OTHER_ARCH := arm64
else ifeq ($(ARCH),arm64)
MACHINE := aarch64
ARCH_IN_KERNEL := arm64
ARCH_IN_DEBIAN := arm64
OTHER_ARCH := x86_64
else
$(error lockprof does not run on $(ARCH); ARCH is x86_64 or arm64)
endif

ifeq ($(ARCH),$(HOST_ARCH))
BUILD ?= build
PKG_CONFIG ?= pkg-config
STRIP ?= strip
# The lockprof that writes the man page and the completions.
RUNNABLE = $(BUILD)/lockprof
else
BUILD ?= build/$(ARCH)
# The target's libraries. By default they are Debian 12's, and are fetched once.
SYSROOT ?= $(abspath build/vm/sysroot-$(ARCH_IN_DEBIAN))
CROSS_CC ?= $(MACHINE)-linux-gnu-gcc
STRIP ?= $(MACHINE)-linux-gnu-strip
RUNNABLE = build/lockprof
CROSS_PACKAGES := cross
CROSS_LIBRARIES = $(SYSROOT)/usr/lib/$(MACHINE)-linux-gnu $(SYSROOT)/lib/$(MACHINE)-linux-gnu
override CC = $(CROSS_CC) --sysroot=$(SYSROOT)
override LDFLAGS += $(addprefix -L,$(CROSS_LIBRARIES)) \
	$(foreach folder,$(CROSS_LIBRARIES),-Xlinker -rpath-link=$(folder))
PKG_CONFIG = PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) \
	PKG_CONFIG_LIBDIR=$(firstword $(CROSS_LIBRARIES))/pkgconfig:$(SYSROOT)/usr/share/pkgconfig pkg-config

.DEFAULT_GOAL := all
$(SYSROOT):
	$(PYTHON) tests/vm/sysroots.py $(ARCH_IN_DEBIAN) $@

.PHONY: $(RUNNABLE)
$(RUNNABLE):
	$(MAKE) ARCH=$(HOST_ARCH) BUILD=build program
endif
