"""Turns outcomes into the tables and the chart of docs/performance.md."""

import math
from html import escape
from statistics import geometric_mean

from tests.bench.measure import Outcome
from tests.bench.tasks import TASKS
from tests.rig.process import REPOSITORY

PAGE = REPOSITORY / "docs" / "performance.md"
CHART = PAGE.with_suffix(".svg")
MEAN_TARGET = 5
_TITLES = {task.key: task.title for task in TASKS} | {"start": "Start to tools/list"}
_TARGET_COLUMNS = ["Task", "Target", "Measured", "Met"]


class Report:
    """`outcomes[task][contender]`, by their keys."""

    def __init__(self, outcomes, contenders, options):
        self._outcomes = outcomes
        self._contenders = contenders
        self._options = options

    def markdown(self):
        parts = [_table(_TARGET_COLUMNS, self._targets())]
        for server in ("dovecot", "gluon"):
            contenders = [who for who in self._contenders if who.server == server]
            parts.append(self._times([who for who in contenders if not who.only]))
            parts.append(self._times([who for who in contenders if who.only]))
        return "\n\n".join(filter(None, parts))

    def scaling(self):
        return _table(_TARGET_COLUMNS, self._scaling_targets())

    def write(self, conditions):
        """The figures on scaling stay unless this run has new ones."""
        CHART.write_text(chart(self.ratios()), encoding="utf-8")
        picture = f"![How many times as fast as the fastest peer mailgw is]({CHART.name})"
        _replace_block("bench", f"{conditions}\n\n{picture}\n\n{self.markdown()}")
        if self._options.scale:
            _replace_block("scaling", f"{conditions.partition(';')[0]}.\n\n{self.scaling()}")

    def ratios(self):
        """For each task that mailgw and a peer both did, the fastest peer's time over mailgw's."""
        ratios = {}
        for task in TASKS:
            own = self._get(task.key, "mailgw")
            peers = [self._get(task.key, who.key) for who in self._contenders if who.is_peer]
            if task.target and own.counts and (times := [p.seconds for p in peers if p.counts]):
                ratios[task] = min(times) / own.seconds
        return ratios

    def _get(self, task, contender):
        return self._outcomes.get(task, {}).get(contender, Outcome())

    def _targets(self):
        ratios, rated = self.ratios(), [task for task in TASKS if task.target]
        for task in rated:
            if task in ratios:
                met = ratios[task] >= task.target
                yield task.title, f"{task.target:g}x", f"{ratios[task]:.2f}x", met
            elif task.key in self._outcomes:
                fault = self._get(task.key, "mailgw").fault
                yield task.title, f"{task.target:g}x", fault or "no peer", False if fault else None
        if len(ratios) == len(rated):
            mean = geometric_mean(ratios.values())
            yield "Geometric mean of these", f"{MEAN_TARGET}x", f"{mean:.2f}x", mean >= MEAN_TARGET
        yield from self._own_targets()

    def _own_targets(self):
        for key in ("thread", "count"):
            target, own = "1 round trip, and under 50 ms more", self._get(key, "mailgw")
            if own.counts:
                rest = 1000 * (own.seconds - own.round_trips * self._options.delay)
                measured = f"{own.round_trips}, and {rest:.0f} ms more"
                yield _TITLES[key], target, measured, own.round_trips <= 1 and rest < 50
            elif own.fault:
                yield _TITLES[key], target, own.fault, False
        own, mu = self._get("sync", "mailgw"), self._get("sync", "mu")
        target = "0.5 of `mu index`"
        if own.counts and mu.counts:
            share = own.seconds / mu.seconds
            measured = f"{share:.2f} ({own.seconds:.1f} s against {mu.seconds:.1f} s)"
            yield "First sync, time", target, f"{measured} {mu.remark}".strip(), share <= 0.5
        elif own.counts:
            yield (
                "First sync, time",
                target,
                f"{own.seconds:.1f} s; mu: {mu.fault or 'not run'}",
                None,
            )
        elif own.fault:
            yield "First sync, time", target, own.fault, False
        if own.counts:
            beside = f" (mu: {mu.megabytes:.0f} MB)" if mu.counts else ""
            measured = f"{own.megabytes:.0f} MB{beside}"
            yield "First sync, peak memory", "under 400 MB", measured, own.megabytes < 400
        own, empty = self._get("start", "mailgw"), self._get("start", "empty")
        if own.counts and empty.counts:
            share = own.seconds / empty.seconds
            yield _TITLES["start"], "1.15 of an empty server", f"{share:.2f}", share <= 1.15

    def _scaling_targets(self):
        sizes = self._options.scale, self._options.size
        rows = [(key, _TITLES[key], "seconds", 2) for key in _TITLES if key != "start"]
        rows += [
            ("sync", "First sync, time", "seconds", 1.25 * sizes[0] / sizes[1]),
            ("sync", "First sync, peak memory", "megabytes", 1.25),
        ]
        for key, title, quantity, most in rows:
            large, usual = self._get(key, "scaled"), self._get(key, "mailgw")
            row = f"{title}, {sizes[0]:,} against {sizes[1]:,} messages", f"at most {most:g}x"
            if large.counts and usual.counts:
                growth = getattr(large, quantity) / getattr(usual, quantity)
                yield *row, f"{growth:.2f}x", growth <= most
            elif large.fault:
                yield *row, large.fault, False

    def _times(self, contenders):
        def row(title, cell):
            return title, *(cell(who.key) for who in contenders)

        rows = [
            row(title, lambda who, key=key: describe(self._get(key, who)))
            for key, title in _TITLES.items()
        ]
        rows += [
            row("Tool list, kB", lambda who: _thousands(self._get("start", who).tool_list_bytes)),
            row("Memory at the start / most after a task, MB", self._memory),
        ]
        filled = [one for one in rows if any(one[1:])]
        return _table(["ms (round trips)", *(who.name for who in contenders)], filled)

    def _memory(self, who):
        most = max(self._get(task.key, who).megabytes or 0 for task in TASKS)
        figures = self._get("start", who).megabytes, most
        return " / ".join(f"{one:.0f}" if one else "-" for one in figures) if any(figures) else ""


def _replace_block(name, block):
    before, start, rest = PAGE.read_text("utf-8").partition(f"<!-- {name}:start -->\n")
    PAGE.write_text(f"{before}{start}{block}\n{rest[rest.index(f'<!-- {name}:end') :]}", "utf-8")


def describe(outcome):
    parts = []
    if outcome.seconds is not None:
        trips = "" if outcome.round_trips is None else f" ({outcome.round_trips})"
        parts.append(f"{1000 * outcome.seconds:,.0f}{trips}")
    if (outcome.bytes_down or 0) > 1e6:
        parts.append(f"{outcome.bytes_down / 1e6:.1f} MB")
    return ", ".join(
        filter(None, [*parts, outcome.fault and f"**{outcome.fault}**", outcome.remark])
    )


def chart(ratios):
    """Bars from 1x on a logarithmic scale, each with a tick at its target."""
    left, width, row, top = 230, 440, 26, 44
    values = [*ratios.values(), *(task.target for task in ratios), 1]
    low, high = math.log(min(values) / 1.1), math.log(max(values) * 1.1)
    bottom = top + row * len(ratios)

    def x(ratio):
        return round(left + width * (math.log(ratio) - low) / (high - low), 1)

    def line(ratio, y1, y2, style):
        return f'<path d="M{x(ratio)} {y1}V{y2}" {style}/>'

    def text(at, y, words, anchor="start"):
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    shapes = [text(12, 24, "Times as fast as the fastest peer. The black tick is the target.")]
    for step in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500):
        if low <= math.log(step) <= high:
            shapes += [
                line(step, top, bottom, 'stroke="#ddd"'),
                text(x(step), bottom + 18, f"{step:g}x", "middle"),
            ]
    for number, (task, ratio) in enumerate(ratios.items()):
        y = top + row * number
        colour = "#2b6cb0" if ratio >= task.target else "#dd8a2b"
        shapes += [
            text(left - 10, y + 17, task.title, "end"),
            f'<path d="M{x(1)} {y + 13}H{x(ratio)}" stroke="{colour}" stroke-width="16"/>',
            line(task.target, y + 2, y + 24, 'stroke="#111" stroke-width="2"'),
            text(left + width + 60, y + 17, f"{ratio:.1f}x", "end"),
        ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 745 {bottom + 30}" width="745" '
            'font-family="sans-serif" font-size="13" fill="#111">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _thousands(number):
    return f"{number / 1000:.0f}" if number else ""


def _table(heading, rows):
    words = {True: "yes", False: "**no**", None: "not judged"}
    lines = [f"| {' | '.join(words.get(cell, cell) for cell in row)} |" for row in rows]
    top = [f"| {' | '.join(heading)} |", "|---" * len(heading) + "|"]
    return "\n".join([*top, *lines]) if lines else ""
