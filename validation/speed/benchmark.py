"""Timing cvxfqi and its peers on one workload, at equal accuracy."""

import contextlib
import math
import sys
import tempfile
from dataclasses import dataclass

from validation.speed.peers import PEERS
from validation.speed.worker import Worker, WorkerError

# All times are CPU seconds.
SETUP_TIMEOUT = 60  # for imports, generating data and compiling
OUR_TIMEOUT = 25  # for one call, which may have to compile
PEER_TIMEOUT = 6  # for one call
SEARCH_BUDGET = 12  # for all the peers' calls on one workload
TIMING_BUDGET = 0.05  # for the repeated calls of one turn
TURN_COUNT = 3
MAX_REPEATED_SECONDS = 0.4  # noise is a minor part of a longer call, so it gets no more turns
MAX_WARM_UP_SECONDS = 3  # our first call may include an import, so it is repeated up to this
# A peer's setting is not tightened once it takes this many times as long as the best peer.
MAX_SLOWDOWN = 1.5
FIRST_CALL_SECONDS = 0.05  # up to this, a first call's lazy imports and cold caches matter


@dataclass
class PeerSearch:
    """The search for one peer's loosest accurate setting."""

    name: str
    settings: list  # those not yet tried
    seconds: float = 0.0  # of the last call; a lower bound unless the status is "accurate"
    setting: object = None
    status: str = "stopped"


class Benchmark:
    def __init__(self, adelie_python=None):
        self.directory = tempfile.TemporaryDirectory()
        self.our_worker = Worker("validation.speed.services:OurService")
        pythons = {peer.module: sys.executable for peer in PEERS.values()} | {
            "adelie": adelie_python
        }
        self.peer_workers = {
            module: Worker("validation.speed.services:PeerService", python)
            for module, python in pythons.items()
            if python
        }

    def close(self):
        for worker in [self.our_worker, *self.peer_workers.values()]:
            worker.close()
        self.directory.cleanup()

    def measure_workload(self, workload, cached_peers=None):
        """Return {"seconds" or "failure": ours, "peers": {name: {"seconds", "status"}}}."""
        call, searches = self.our_worker.call, []
        try:
            job = call("load_workload", workload, self.directory.name, timeout=SETUP_TIMEOUT)
            if cached_peers is None:
                call("compute_references", timeout=OUR_TIMEOUT)
                searches = self._search_peers(job)
            else:
                call("time_job", 0, timeout=OUR_TIMEOUT)  # the warm-up
            result = {"seconds": self._time_in_turns(job, searches)}
        except WorkerError as error:
            result = {"failure": error.message}
        peers = {each.name: {"seconds": each.seconds, "status": each.status} for each in searches}
        return result | {"peers": cached_peers or peers}

    def measure_limit(self, name):
        try:
            self.our_worker.call("load_limit", name, timeout=SETUP_TIMEOUT)
            return self.our_worker.call("measure_limit", timeout=OUR_TIMEOUT)
        except WorkerError as error:
            return {"failure": error.message}

    def _call_peer(self, method, name, *arguments, timeout):
        return self.peer_workers[PEERS[name].module].call(method, name, *arguments, timeout=timeout)

    def _search_peers(self, job):
        """Always tighten the peer that is fastest so far, so that slow peers cost few calls."""
        searches = [
            PeerSearch(name, list(peer.settings))
            for name, peer in PEERS.items()
            if peer.module in self.peer_workers and peer.supports(job)
        ]
        best_seconds, total_seconds = math.inf, 0.0
        # A direct method has no cheap first call, so it runs last, under a short timeout.
        for is_direct in (False, True):
            group = [search for search in searches if (len(search.settings) == 1) == is_direct]
            while remaining := [search for search in group if search.settings]:
                search = min(remaining, key=lambda search: search.seconds)
                is_over_budget = total_seconds > SEARCH_BUDGET and search.seconds > 0
                if is_over_budget or search.seconds > MAX_SLOWDOWN * best_seconds:
                    break
                timeout = min(PEER_TIMEOUT, 0.5 + 2 * MAX_SLOWDOWN * best_seconds)
                self._try_next_setting(search, job, timeout)
                total_seconds += search.seconds
                if search.status == "accurate":
                    best_seconds = min(best_seconds, search.seconds)
        return searches

    def _try_next_setting(self, search, job, timeout):
        name, is_first_call = search.name, not search.seconds
        search.setting = search.settings.pop(0)
        try:
            if is_first_call or self.peer_workers[PEERS[name].module].process is None:
                self._call_peer("load_job", name, job, timeout=SETUP_TIMEOUT)
            for _ in range(2 if is_first_call else 1):
                seconds, coefs = self._call_peer("solve_job", name, search.setting, timeout=timeout)
                if seconds > FIRST_CALL_SECONDS:
                    break
        except WorkerError as error:
            search.settings, search.seconds = [], error.timeout or 0.0
            search.status = "timed out" if error.timeout else error.message
            return
        search.seconds = seconds
        if self.our_worker.call("check_accuracy", coefs, timeout=OUR_TIMEOUT):
            search.settings, search.status = [], "accurate"
        elif not search.settings:
            search.status = "never accurate"

    def _time_in_turns(self, job, searches):
        """Return our time, and refine the best peers'. In turns, load affects both sides alike."""
        accurate = [search for search in searches if search.status == "accurate"]
        best_seconds = min((search.seconds for search in accurate), default=0.0)
        limit = min(MAX_SLOWDOWN * best_seconds, MAX_REPEATED_SECONDS)
        contenders = [search for search in accurate if search.seconds <= limit]
        our_times = []
        for turn in range(TURN_COUNT):
            max_seconds = MAX_WARM_UP_SECONDS if turn == 1 else MAX_REPEATED_SECONDS
            if turn == 0 or min(our_times) < max_seconds:
                seconds = self.our_worker.call("time_job", TIMING_BUDGET, timeout=OUR_TIMEOUT)
                our_times.append(seconds)
            for search in contenders:
                arguments = search.name, search.setting, TIMING_BUDGET
                with contextlib.suppress(WorkerError):  # its earlier time stands
                    if turn == 0:  # another peer's timeout may have ended their shared process
                        self._call_peer("load_job", search.name, job, timeout=SETUP_TIMEOUT)
                    seconds = self._call_peer("time_job", *arguments, timeout=PEER_TIMEOUT)
                    search.seconds = min(search.seconds, seconds)
        return min(our_times)
