"""What goes wrong in a soak. The dice alone choose, so a seed gives the same faults again."""

import time
from collections import Counter

from harness import Nic

FASTEST_MBIT = 40
FLOWS_MOST = 4
COMMS_MOST = 2

CUTS = {
    "drop": Nic.drop,
    "drop of what comes in": lambda nic: nic.drop("in"),
    "drop of what goes out": lambda nic: nic.drop("out"),
    "link down": Nic.down,
    "lost carrier": Nic.unplug,
    "MTU black hole": Nic.black_hole,
}


class Faults:
    """Each round spares one rail, so that no connection ever has the right to fail."""

    def __init__(self, hosts, traffic, dice, tell):
        self.hosts = hosts
        self.traffic = traffic
        self.dice = dice
        self.struck = Counter()
        self._tell = tell
        self._targets = []
        self._cut = []

    def play_round(self):
        spared = self.dice.choice(self.hosts[0].nics).name
        self._targets = [nic for host in self.hosts for nic in host.nics if nic.name != spared]
        self._tell(f"{spared} is spared")
        self.cut_rail()
        for _ in range(self.dice.randint(2, 12)):
            time.sleep(self._draw_seconds(0.6))
            (step,) = self.dice.choices(list(self.STEPS), self.STEPS.values())
            step(self)
        self.traffic.wait_progress()
        while self._cut:
            self.heal_rail()
        self.traffic.wait_progress()

    def _draw_seconds(self, longest):
        return longest * 100 ** -self.dice.random()

    def _note(self, kind, victim):
        self.struck[kind] += 1
        self._tell(f"{kind}: {victim}")

    def cut_rail(self):
        nic, kind = self.dice.choice(self._targets), self.dice.choice(list(CUTS))
        self._note(kind, f"{nic.name} of {nic.host.name}")
        CUTS[kind](nic)
        self._cut.append(nic)

    def heal_rail(self):
        if self._cut:
            nic = self._cut.pop(self.dice.randrange(len(self._cut)))
            self._tell(f"{nic.name} of {nic.host.name} heals")
            nic.heal()

    def reshape(self):
        nic = self.dice.choice(self.dice.choice(self.hosts).nics)
        mbit = self.dice.choice([FASTEST_MBIT // 8, FASTEST_MBIT // 2, FASTEST_MBIT])
        self._note("new rate", f"{nic.name} of {nic.host.name}, {mbit} Mbit/s")
        nic.shape(mbit, queue=self.dice.choice(["5ms", "20ms", "200ms"]))

    def _for_a_while(self, kind, victim, begin, end):
        """Half the time a rail dies meanwhile."""
        self._note(kind, victim)
        begin()
        if self.dice.random() < 0.5:
            self.cut_rail()
        time.sleep(self._draw_seconds(3))
        end()

    def isolate_host(self):
        host = self.dice.choice(self.hosts)
        self._for_a_while("drop on every rail", host.name, host.isolate, host.rejoin)

    def suspend_rank(self):
        rank = self.dice.choice(self.traffic.ranks)
        self._for_a_while("suspended rank", rank, rank.suspend, rank.resume)

    def stop_polling(self):
        rank = self.dice.choice(self.traffic.ranks)
        self._for_a_while("rank that stops polling", rank, rank.stop_polling, rank.start_polling)

    def open_flow(self):
        if len(self.traffic.flows) < FLOWS_MOST:
            self._tell(f"opened {self.traffic.open_flow()}")

    def finish_flow(self):
        if self.traffic.flows:
            flow = self.dice.choice(self.traffic.flows)
            self._tell(f"finishing {flow}")
            self.traffic.finish_flow(flow)

    def abort_flow(self):
        if self.traffic.flows:
            flow, by_sender = self.dice.choice(self.traffic.flows), self.dice.random() < 0.5
            self._note(f"abort by a {'sender' if by_sender else 'receiver'}", flow)
            self.traffic.abort_flow(flow, by_sender)

    def begin_comm(self):
        if len(self.traffic.comms) < COMMS_MOST:
            self._tell(f"began communicator {self.traffic.begin_comm()}")
            self.open_flow()

    def end_comm(self):
        if not self.traffic.comms:
            return
        comm = self.dice.choice(self.traffic.comms)
        if any(flow.comm == comm for flow in self.traffic.flows):
            self._note("finalize under traffic", f"communicator {comm}")
        else:
            self._tell(f"ending communicator {comm}")
        self.traffic.end_comm(comm)

    STEPS = {
        cut_rail: 5,
        heal_rail: 3,
        reshape: 2,
        isolate_host: 1,
        suspend_rank: 1,
        stop_polling: 1,
        open_flow: 4,
        finish_flow: 1,
        abort_flow: 2,
        begin_comm: 2,
        end_comm: 2,
    }
