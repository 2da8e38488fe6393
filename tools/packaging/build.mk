PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib

.PHONY: install uninstall deb

# By the environment, so that a path needs no quoting.
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export LIBDIR := $(LIBDIR)
install uninstall: export DESTDIR := $(DESTDIR)

install: all
	@tools/packaging/install.sh install $(BUILD)

uninstall:
	@tools/packaging/install.sh uninstall

deb: all
	@tools/packaging/deb.sh $(BUILD)
