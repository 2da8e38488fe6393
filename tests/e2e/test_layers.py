"""The lint's check of includes refuses what it should."""

import subprocess

import pytest
from harness import ROOT

pytestmark = pytest.mark.no_sanitizer


@pytest.mark.parametrize(
    ("file", "include", "refusal"),
    [
        ("plugin/core/a.c", '"plugin/util/b.h"', None),
        ("plugin/core/a.c", '"plugin/protocol/wire.h"', None),
        ("plugin/core/a.c", '"plugin/health/state.h"', None),
        ("exporter/a.c", '"common/text.h"', None),
        ("tools/why/a.c", '"common/reader.h"', None),
        ("plugin/transport/a.c", '"plugin/transport/ofi/b.h"', None),
        ("plugin/transport/ofi/a.c", "<rdma/fabric.h>", None),
        ("tools/bench/bare_driver.c", '"plugin/transport/ofi/b.h"', None),
        ("tools/bench/bare_driver.c", "<rdma/fabric.h>", None),
        ("plugin/util/a.h", '"plugin/core/b.h"', "lies above plugin/util/"),
        ("plugin/core/a.c", '"plugin/protocol/b.h"', "lies above plugin/core/"),
        ("plugin/health/state.c", '"plugin/core/b.h"', "lies above plugin/health/state."),
        ("common/a.c", '"exporter/b.h"', "lies above common/"),
        ("include/a.h", '"plugin/util/b.h"', "lies above include/"),
        ("exporter/a.c", '"tools/report.h"', "belongs in common/"),
        ("tools/why/a.c", '"exporter/site.h"', "belongs in common/"),
        ("plugin/new/a.c", '"events.h"', "in no layer"),
        ("tools/a.c", '"tests/support/b.h"', "in no layer"),
        ("plugin/topology/a.c", '"plugin/transport/ofi/b.h"', "private to plugin/transport/"),
        ("tools/info.c", '"plugin/transport/ofi/b.h"', "private to plugin/transport/"),
        ("plugin/transport/a.c", "<rdma/fabric.h>", "belongs in plugin/transport/ofi/"),
        ("tools/info.c", "<infiniband/verbs.h>", "belongs in plugin/transport/verbs/"),
        ("plugin/transport/verbs/a.c", "<infiniband/verbs.h>", None),
        ("plugin/transport/ofi/a.c", "<infiniband/verbs.h>", "belongs in plugin/transport/verbs/"),
        ("tools/info.c", '"plugin/transport/verbs/b.h"', "private to plugin/transport/"),
        ("plugin/core/a.c", "<cuda.h>", "belongs in plugin/gpu/"),
    ],
)
def test_an_include(tmp_path, file, include, refusal):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"#include {include}\n")
    done = subprocess.run([ROOT / "tests/layers.sh", tmp_path], capture_output=True, text=True)
    assert done.returncode == bool(refusal) and (refusal or "") in done.stdout
