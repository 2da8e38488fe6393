#!/bin/sh
# Installs conda-forge's NCCL 2.14.3 in the given directory. Later builds embed the CUDA runtime, so
# that nothing can stand in for it.
set -eu

package='nccl=2.14.3.1=h0800d71_0'

if [ "$(uname -m)" != x86_64 ]; then
	echo "This test needs $package, which is built for x86_64 only." >&2
	exit 1
fi
if ! command -v micromamba >/dev/null; then
	cat >&2 <<-END
		This test installs NCCL from conda-forge with micromamba, which is not on PATH.
		Install micromamba, or make the same environment with conda or mamba and try again:
		  conda create -y --no-deps -c conda-forge -p $1 $package
	END
	exit 1
fi
exec micromamba create -q -y --no-deps -c conda-forge -p "$1" "$package"
