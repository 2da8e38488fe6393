# make            builds the plugin and the programs under build/, and installs nothing
# make demo       runs a verified all-reduce over four loopback rails
# make test       runs every test
# make lint       checks format, lint and warnings
# make install    installs under PREFIX (/usr/local), with LIBDIR and DESTDIR; make uninstall undoes it
# make deb        builds a Debian package under build/
#
# BUILD=dir builds elsewhere, SANITIZE=address,undefined or SANITIZE=thread instruments the build,
# WERROR=1 makes warnings errors, and LTO= turns link-time optimisation off.
# DEBUG=1 turns the assertions on, under build/debug; the test targets and the sanitizers do so too.

comma := ,
export DEBUG ?= $(if $(SANITIZE)$(filter test test-% fuzz production-build,$(MAKECMDGOALS)),1)
BUILD ?= build$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)),$(if $(DEBUG),/debug))
CFLAGS ?= -O2 -g

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -Iinclude -I.
INSTRUMENT := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)

COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(if $(WERROR),-Werror) -pthread -fPIC -fvisibility=hidden \
	$(if $(DEBUG),,-DNDEBUG) $(INSTRUMENT) $(PACKAGE_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) -pthread $(INSTRUMENT) $(CFLAGS) $(LDFLAGS)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
libraries = $(shell pkg-config --libs $(1))
say = @mkdir -p $(@D); printf '  %-6s %s\n' $(1) $@
Q := $(if $(V),,@)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:

# Each part adds what it builds to PRODUCTS, and what it needs from pkg-config to PACKAGES.
PRODUCTS :=
PACKAGES :=
include $(wildcard plugin/build.mk tracepoints/build.mk common/build.mk exporter/build.mk tools/build.mk)
include $(wildcard tools/packaging/build.mk tests/build.mk)

PACKAGE_CFLAGS := $(shell pkg-config --cflags $(PACKAGES) 2>/dev/null)

.PHONY: all demo clean lint lint-format lint-scripts format

all: $(PRODUCTS)

# A make of its own follows the installation, because pkg-config's answers change with it.
demo:
	@tools/packages.sh install build
	@$(MAKE) --no-print-directory -j$(shell nproc) all
	$(BUILD)/bin/railscope demo

clean:
	rm -rf $(BUILD)

$(BUILD)/obj/%.o: %.c | $(BUILD)/packages-found
	$(call say,CC)
	$(Q)$(COMPILE) -c -o $@ $<

$(BUILD)/packages-found:
	@pkg-config --exists $(PACKAGES) || { tools/packages.sh explain build; exit 1; }
	@mkdir -p $(@D) && touch $@

sources = $(shell find $(wildcard include plugin tracepoints common exporter dashboards tools tests) -name '$(1)')

format:
	clang-format -i $(call sources,*.[ch])

lint: lint-format lint-scripts $(patsubst %.c,$(BUILD)/tidy/%.ok,$(call sources,*.c))

lint-format:
	@clang-format --dry-run --Werror $(call sources,*.[ch])

lint-scripts:
	shellcheck $(wildcard .ci/run) $(call sources,*.sh) $(call sources,*.bash) \
		$(wildcard tools/packaging/debian/p* docs/examples/*.sbatch)
	ruff check --no-cache tests
	ruff format --no-cache --check tests

$(BUILD)/tidy/%.ok: %.c .clang-tidy
	$(call say,TIDY)
	$(Q)clang-tidy --quiet $< -- $(LANGUAGE) $(TIDY_FLAGS) $(PACKAGE_CFLAGS) 2>$@.log || { cat $@.log; exit 1; }
	@touch $@

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
