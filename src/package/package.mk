# Ways to ship lockprof: install, uninstall, static, image, deb and dist.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/^.define LOCKPROF_VERSION "\(.*\)"/\1/p' src/cli/command.h)
PACKAGING := src/package

BIN_DIR = $(DESTDIR)$(PREFIX)/bin
OWN_DIR = $(DESTDIR)$(PREFIX)/libexec/lockprof
DOC_DIR = $(DESTDIR)$(PREFIX)/share/doc/lockprof
MAN_PAGE = $(DESTDIR)$(PREFIX)/share/man/man1/lockprof.1
BASH_COMPLETION = $(DESTDIR)$(PREFIX)/share/bash-completion/completions/lockprof
# Debian's zsh looks in site-functions under /usr/local, but not under /usr.
ZSH_FOLDER ?= $(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)
ZSH_COMPLETION = $(DESTDIR)$(PREFIX)/share/zsh/$(ZSH_FOLDER)/_lockprof

.PHONY: install uninstall static image deb dist test-packages

$(BUILD)/share/%: $(RUNNABLE)
	@mkdir -p $(@D)
	$< generate $* > $@

install: all $(addprefix $(BUILD)/share/,man bash zsh)
	install -D -t "$(BIN_DIR)" $(BUILD)/lockprof
	install -D -t "$(OWN_DIR)/workloads" $(WORKLOADS)
	install -D -m 644 -t "$(DOC_DIR)" README.md
	install -D -m 644 -t "$(DOC_DIR)/docs" $$(find docs -maxdepth 1 -type f)
	sed -i 's|=/usr/local/bin/|=$(PREFIX)/bin/|' "$(DOC_DIR)/docs/lockprof.service"
	install -D -m 644 $(BUILD)/share/man "$(MAN_PAGE)"
	install -D -m 644 $(BUILD)/share/bash "$(BASH_COMPLETION)"
	install -D -m 644 $(BUILD)/share/zsh "$(ZSH_COMPLETION)"

uninstall:
	rm -f "$(BIN_DIR)/lockprof" "$(MAN_PAGE)" "$(BASH_COMPLETION)" "$(ZSH_COMPLETION)"
	rm -rf "$(OWN_DIR)" "$(DOC_DIR)"

# Debian has no static Zydis. Elsewhere, set this to your own.
ZYDIS_ARCHIVE ?= $(if $(ARCH_LIBRARIES),$(BUILD)/static/libZydis.a)
MHD_ARCHIVE = $(shell $(CC) -print-file-name=libmicrohttpd.a)
STATIC_LIBRARIES = $(shell $(PKG_CONFIG) --static --libs $(filter-out libmicrohttpd,$(PACKAGES))) \
	$(MHD_ARCHIVE) $(ZYDIS_ARCHIVE) $(filter-out -lZydis,$(LIBRARIES)) -lbz2
# libmicrohttpd refers to GnuTLS, which cannot be linked statically. lockprof serves no TLS.
WITHOUT_TLS = $(patsubst %,-Xlinker --defsym=%=static_no_tls,$(sort $(filter gnutls_%, \
	$(shell nm -u $(MHD_ARCHIVE) 2>/dev/null))))

$(BUILD)/static/libZydis.a:
	CC="$(CC)" $(PACKAGING)/zydis.sh $@

$(BUILD)/static/lockprof: $(BUILD)/src/commands/main.o $(BUILD)/$(PACKAGING)/static/runtime.o \
		$(BUILD)/liblockprof.a | $(ZYDIS_ARCHIVE)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -static -s -Wl,--wrap=dlopen $(WITHOUT_TLS) $^ \
		-Wl,--start-group $(STATIC_LIBRARIES) -Wl,--end-group -o $@

static:
	@.ci/packages build package $(CROSS_PACKAGES)
	@$(MAKE) -s $(BUILD)/static/lockprof
	@echo $(BUILD)/static/lockprof

image: static
	@$(PACKAGING)/image.sh $(BUILD)/static/lockprof $(VERSION) $(ARCH_IN_DEBIAN) \
		$(BUILD)/lockprof_$(VERSION)_$(ARCH_IN_DEBIAN).oci.tar

deb:
	@.ci/packages build package $(CROSS_PACKAGES)
	@rm -rf $(BUILD)/deb
	@$(MAKE) -s install PREFIX=/usr DESTDIR=$(BUILD)/deb/debian/lockprof
	@STRIP=$(STRIP) SYSROOT=$(SYSROOT) $(PACKAGING)/deb.sh $(BUILD)/deb $(VERSION) $(ARCH_IN_DEBIAN) \
		$(BUILD)/lockprof_$(VERSION)_$(ARCH_IN_DEBIAN).deb

dist:
	@mkdir -p $(BUILD)
	git archive --prefix=lockprof-$(VERSION)/ -o $(BUILD)/lockprof-$(VERSION).tar.gz HEAD

test-packages:
	@.ci/packages build test package containers
	@$(MAKE) -s -j$$(nproc) all
	@$(MAKE) -s -j1 static image deb dist
	LOCKPROF_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest \
		tests/package/shipped.py tests/package/restricted.py tests/package/image.py $(PYTEST_FLAGS)
