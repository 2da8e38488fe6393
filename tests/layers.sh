#!/bin/sh
# Checks that includes point one way, and that only the two back ends and plugin/gpu/ know their
# libraries; `make lint` calls it. The argument is the tree, if not this one.
set -eu
cd "${1:-$(dirname "$0")/..}"

# A file may include from its own layer and from those after it. The longest match names its layer.
layers='tools/main.c tools/bench/ tools/check/ tools/demo/ tools/top/ tools/why/ tools/job/ tools/trace/
	tools/info.c tools/run/ tools/ exporter/ common/ tracepoints/
	plugin/alias/ plugin/profiler/ plugin/nccl/ plugin/runtime/ plugin/connect/ plugin/protocol/ plugin/health/
	plugin/core/ plugin/protocol/wire. plugin/protocol/immediate. plugin/health/state. plugin/topology/ plugin/transport/
	plugin/gpu/ plugin/telemetry/ plugin/nics/ plugin/util/ include/'

grep -rn --include='*.[ch]' '^# *include' include plugin tracepoints common exporter tools |
	LAYERS=$layers awk -F '[:"<>]' '
	function layer(path,    i, best) {
		for (i = 1; i <= count; i++)
			if (index(path, layers[i]) == 1 && length(layers[i]) > length(layers[best]))
				best = i
		return best
	}
	function refuse(why) {
		printf "%s:%d: %s %s\n", $1, $2, $4, why
		failed = 1
	}
	BEGIN { count = split(ENVIRON["LAYERS"], layers, " ") }
	/include "/ {
		from = layer($1)
		to = layer($4 ~ /\// ? $4 : "include/")
		if (!from || !to)
			refuse("or this file is in no layer of tests/layers.sh")
		else if ($1 ~ /^tools\// && $4 ~ /^exporter\// || $1 ~ /^exporter\// && $4 ~ /^tools\//)
			refuse("is part of another program; what both need belongs in common/")
		else if (to < from)
			refuse("lies above " layers[from] "; report upward by return value or callback")
	}
	# The baseline of the benchmarks is libfabric with nothing on top.
	$1 != "tools/bench/bare_driver.c" {
		if ($1 !~ /^plugin.transport\// && $4 ~ /^plugin.transport.ofi\//)
			refuse("is private to plugin/transport/; use the transport interface")
		if ($1 !~ /^plugin.transport.ofi\// && $4 ~ /^rdma\//)
			refuse("belongs in plugin/transport/ofi/")
	}
	$1 !~ /^plugin.transport\// && $4 ~ /^plugin.transport.verbs\// {
		refuse("is private to plugin/transport/; use the transport interface")
	}
	$1 !~ /^plugin.transport.verbs\// && $4 ~ /^infiniband\// {
		refuse("belongs in plugin/transport/verbs/")
	}
	$1 !~ /^plugin.gpu/ && $4 ~ /^cuda/ { refuse("belongs in plugin/gpu/") }
	END { exit failed }'
