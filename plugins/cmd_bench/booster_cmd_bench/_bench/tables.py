"""Renders the results as tables and notes, for a terminal or in Markdown."""

import statistics
from collections.abc import Callable, Iterator

from .results import Results, Series, Spread

Table = list[list[str]]


def number(value: float) -> str:
    """Format a figure with about three digits, which is more than timings can be repeated to."""
    for threshold, decimals in ((100, 0), (10, 1), (0.1, 2)):
        if value >= threshold:
            return f"{value:,.{decimals}f}"
    return f"{value:.3f}"


def as_text(results: Results) -> str:
    def render(table: Table) -> str:
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        rows = [table[0], ["-" * width for width in widths], *table[1:]]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    tables = _tables(results, lambda series: series.name)
    return "\n\n".join([*map(render, tables), "\n".join(_notes(results))]) + "\n"


def as_markdown(results: Results) -> str:
    def render(table: Table) -> str:
        rows = [table[0], ["---"] * len(table[0]), *table[1:]]
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)

    tables = _tables(results, lambda series: series.title)
    notes = "\n".join(f"- {note}" for note in _notes(results))
    return "\n\n".join([*map(render, tables), notes, f"```sh\n{results.command}\n```"]) + "\n"


def _tables(results: Results, label: Callable[[Series], str]) -> Iterator[Table]:
    names, workloads = results.names, results.workloads
    subject, *baselines = names
    values = [["Median (range)", *names]]
    for series in workloads:
        values.append([f"{label(series)}, {series.unit}", *(_value(series, n) for n in names)])
    peaks = [server.peak_rss_bytes for server in results.servers]
    if any(peaks):
        values.append(["Peak RSS, MB", *(f"{peak / 1e6:,.0f}" if peak else "-" for peak in peaks)])
    yield values

    if baselines:
        several = len(baselines) > 1
        ratios = [[f"Speed of {subject} against", *baselines]]
        if several:
            ratios[0].append("the best")
        for series in workloads:
            row = [label(series), *(_ratio(series.ratio(subject, name)) for name in baselines)]
            if several:
                best = series.best(subject, baselines)
                found = series.ratio(subject, best) if best else None
                row.append(f"{found.median:.2f}x, {best}" if found else "-")
            ratios.append(row)
        yield ratios

    first_tokens = [["First token, s", *names]]
    for series in workloads:
        spreads = map(series.first_token_s, names)
        first_tokens.append([label(series), *(number(s.median) if s else "-" for s in spreads)])
    yield first_tokens


def _value(series: Series, name: str) -> str:
    found, failed = series.value(name), name in series.failures
    if not found:
        return "failed" if failed else "-"
    extent = f" ({number(found.low)}-{number(found.high)})" if found.count > 1 else ""
    return number(found.median) + extent + (", then failed" if failed else "")


def _ratio(found: Spread | None) -> str:
    if not found:
        return "-"
    extent = f" ({found.low:.2f}-{found.high:.2f})" if found.count > 1 else ""
    return f"{found.median:.2f}x{extent}"


def _form_sizes(series: Series, names: list[str]) -> Iterator[str]:
    for name in names:
        forms = [sample.details for sample in series.of(name) if "characters" in sample.details]
        if forms:
            characters = statistics.mean(form["characters"] for form in forms)
            tokens = statistics.mean(form["tokens"] for form in forms)
            yield f"{name} {characters:.0f}, {tokens:.0f}"


def _shares_kept_when_busy(results: Results) -> Iterator[str]:
    by_name = {series.name: series for series in results.workloads}
    if "chat" not in by_name or "busy" not in by_name:
        return
    for name in results.names:
        idle, busy = by_name["chat"].value(name), by_name["busy"].value(name)
        if idle and busy:
            yield f"{name} {busy.median / idle.median:.0%}"


def _notes(results: Results) -> Iterator[str]:
    if not results.complete:
        yield "The run was cut short. These are the rounds that it finished."
    for series in results.workloads:
        for name, problem in series.failures.items():
            yield f"{name} failed at {series.name}: {problem}"
        copied = {}
        for name in results.names:
            samples = series.of(name)
            if lost := sum(sample.value is None for sample in samples):
                yield (
                    f"{name} at {series.name}: {lost} of {len(samples)} rounds are left out, "
                    "as the answer was too short to time or came all at once."
                )
            if shares := [s.details["copied"] for s in samples if "copied" in s.details]:
                copied[name] = statistics.median(shares)
        if copied:
            listed = ", ".join(f"{name} {share:.0%}" for name, share in copied.items())
            doubt = " Below half, that is hardly a rewrite." if min(copied.values()) < 0.5 else ""
            yield f"Output copied from the prompt in {series.name}: {listed}.{doubt}"
        if sizes := list(_form_sizes(series, results.names)):
            yield f"A form's characters without whitespace, and its tokens: {'; '.join(sizes)}."
    if kept := list(_shares_kept_when_busy(results)):
        yield f"Share of its chat speed kept beside busy processes: {', '.join(kept)}."
    templates = {server.name: server.template_tokens for server in results.servers}
    if max(templates.values()) - min(templates.values()) > 2:
        listed = ", ".join(f"{name} {tokens}" for name, tokens in templates.items())
        yield f"The chat templates differ. Tokens in a one-word prompt: {listed}."
    rounds = (f"{s.name} {len({sample.round for sample in s.samples})}" for s in results.workloads)
    yield f"Rounds: {', '.join(rounds)}. Seed {results.seed}."
    machine = results.hardware
    yield (
        f"Run on {machine['cpu']}, {machine['usable_cpus']} CPUs, "
        f"{machine['memory_bytes'] / 2**30:.0f} GiB, {machine['system']}."
    )
