"""What the sweeps share: timing a call of any length, beside its peers or a floor."""

from common import best_time, report


def seconds_of(function):
    """The time of one call: the best of a few, or the mean of many if it is very short."""
    seconds, _ = best_time(function, 2)  # the first may compile kernels
    if seconds > 0.1:
        return seconds
    calls = int(0.01 / seconds) + 1
    return best_time(lambda: [function() for _ in range(calls)])[0] / calls


def shown(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def beside_peers(what, ours, **peers):
    seconds = seconds_of(ours)
    peer_seconds, peer = min((seconds_of(function), name) for name, function in peers.items())
    figure = f"{shown(seconds)}; {peer} {shown(peer_seconds)}; {peer_seconds / seconds:.2g}x"
    report(what, figure, "1x", seconds <= peer_seconds)


def beside_floor(what, ours, floor_name, floor):
    seconds, least = seconds_of(ours), seconds_of(floor)
    print(f"     {what}: {shown(seconds)}; {seconds / least:.1f} times {floor_name}", flush=True)
