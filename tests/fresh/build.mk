FRESH_ROOT ?= $(BUILD)/fresh-root

.PHONY: test-fresh

test-fresh:
	@tests/fresh/run.sh '$(FRESH_ROOT)'
