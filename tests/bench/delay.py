"""An inference step's time against the network's round-trip time, and a plot of it."""

import math

from support.tree import figures

DELAYS_MS = (0, 0.1, 0.2, 0.5, 1, 2, 5, 10)
SIZES = {"6 MB": 6_000_000, "600 kB": 600_000, "60 kB": 60_000, "6 kB": 6_000}
COLOURS = ("#882255", "#cc6677", "#117733", "#332288")
LEFT, RIGHT, TOP, BOTTOM = 60, 540, 30, 300


def step_ms(tree, server, size):
    words = [*tree.through(server, "--transport", "tcp"), tree.root / "bench/proxy_cost", "infer"]
    return figures(words, {"INFER_INPUT": str(size)})["infer_step_new_input"] / 1000


def x_of(delay):
    """Logarithmic, with no delay one step before the first."""
    return round(LEFT + (RIGHT - LEFT) * math.log10(max(delay, 0.05) / 0.05) / math.log10(200))


def y_of(time):
    return round(BOTTOM - (BOTTOM - TOP) * math.log10(time / 0.05) / math.log10(400))


def label(x, y, words, anchor="middle", colour="#222"):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def plot(times):
    parts = ['<rect width="560" height="345" fill="#fff"/>']
    for delay in DELAYS_MS:
        parts += [f'<path d="M{x_of(delay)} {TOP}V{BOTTOM}" stroke="#ddd"/>']
        parts += [label(x_of(delay), BOTTOM + 16, delay)]
    for time in (0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20):
        parts += [f'<path d="M{LEFT} {y_of(time)}H{RIGHT}" stroke="#ddd"/>']
        parts += [label(LEFT - 6, y_of(time) + 4, time, "end")]
    for (name, row), colour in zip(times.items(), COLOURS, strict=True):
        points = " ".join(f"{x_of(d)},{y_of(t)}" for d, t in zip(DELAYS_MS, row, strict=True))
        parts += [f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>']
        place = TOP + 16 * (COLOURS.index(colour) + 1)
        parts += [label(LEFT + 8, place, f"{name} up", "start", colour)]
    parts += [label(LEFT, TOP - 12, "Time of a step, in ms", "start")]
    parts += [
        label((LEFT + RIGHT) // 2, BOTTOM + 36, "Round-trip delay that the relay adds, in ms")
    ]
    opening = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 560 345" width="560"'
    return "\n".join([f'{opening} font-family="sans-serif" font-size="12">', *parts, "</svg>\n"])


def measure_delay(tree, _rounds):
    times = {name: [] for name in SIZES}
    with tree.serve("--driver", tree.null_driver) as server:
        for delay in DELAYS_MS:
            with tree.relay(server, delay / 2) as relay:
                for name, size in SIZES.items():
                    times[name].append(step_ms(tree, relay, size))
    picture = tree.root / "bench/step-time.svg"
    picture.write_text(plot(times))
    yield f"\nms for a step, by the added round trip in ms; plotted in {picture}"
    for name, row in {"": DELAYS_MS, **times}.items():
        yield f"{name:8}" + "".join(f"{value:8.3g}" for value in row)
