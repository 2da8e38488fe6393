# Not under build/, which a first run by sudo would leave to root.
FRESH_ROOT ?= /var/cache/railscope-fresh

.PHONY: test-fresh

test-fresh:
	@tests/fresh/run.sh '$(FRESH_ROOT)'
