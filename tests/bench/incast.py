"""An incast with no fault, which must cause no failover: `make soak-incast`."""

import argparse
import sys
import time

from measuring import exit_if_skipped, new_job_and_network, report
from scenarios import Incast

PROGRESS_SECONDS = 30


def run_incast(seconds, tell=lambda text: None):
    with new_job_and_network() as (job, network):
        incast = Incast(job, network)
        start, early = time.monotonic(), incast.receiver.state().total("received_bytes")
        while (left := start + seconds - time.monotonic()) > 0:
            time.sleep(min(left, PROGRESS_SECONDS))
            for each in incast.links:
                each.wait_more(0)  # fails on an error or a wrong byte
            tell(f"{time.monotonic() - start:6.0f} s: {incast.total('failovers')} failovers")
        received = incast.receiver.state().total("received_bytes") - early
        mbit = 8e-6 * received / (time.monotonic() - start)
        moved = incast.finish()
        for rank in incast.ranks:
            for warning in rank.warnings():
                tell(f"{rank}: {warning}")
        return {
            "failovers": incast.total("failovers"),
            "fences": incast.total("fences"),
            "bytes resent (%)": 100 * incast.total("resent_bytes") / moved,
            "goodput (Mbit/s, of 400)": mbit,
            "packets that the router dropped": incast.router.queue_drops(),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make soak-incast", description=__doc__)
    parser.add_argument("--duration", type=float, default=600, help="in seconds")
    duration = parser.parse_args().duration
    with exit_if_skipped():
        figures = run_incast(duration, lambda text: print(text, flush=True))
    report([figures])
    print("FAILED" if figures["failovers"] else "passed")
    sys.exit(1 if figures["failovers"] else 0)
