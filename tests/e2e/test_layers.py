"""The lint's check of includes refuses what it should."""

import subprocess

import pytest
from harness import ROOT

pytestmark = pytest.mark.no_sanitizer


@pytest.mark.parametrize(
    ("file", "include", "refusal"),
    [
        ("plugin/rail/a.c", '"plugin/util/b.h"', None),
        ("exporter/a.c", '"common/text.h"', None),
        ("plugin/transport/a.c", "<rdma/fabric.h>", None),
        ("plugin/util/a.h", '"plugin/rail/b.h"', "lies above plugin/util/"),
        ("exporter/a.c", '"tools/report.h"', "lies above exporter/"),
        ("include/a.h", '"plugin/util/b.h"', "lies above include/"),
        ("plugin/new/a.c", '"events.h"', "in no layer"),
        ("tools/a.c", '"tests/support/b.h"', "in no layer"),
        ("plugin/rail/a.c", "<rdma/fabric.h>", "belongs in plugin/transport/"),
        ("plugin/rail/a.c", "<cuda.h>", "belongs in plugin/gpu/"),
    ],
)
def test_an_include(tmp_path, file, include, refusal):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"#include {include}\n")
    done = subprocess.run([ROOT / "tests/layers.sh", tmp_path], capture_output=True, text=True)
    assert done.returncode == bool(refusal) and (refusal or "") in done.stdout
