"""Results as the tables of docs/benchmarks.md, and as the README's chart."""

import re
from functools import partial

import matplotlib.pyplot as plt

from benchmarks.running import ROOT

OURS = {
    "train, float16": "**`train()`**, float16",
    "train": "**`train()`**",
    "generator": "**`generator()`**",
    "fit": "**`model.fit`**",
    "look-up": "**ours**",
    "ours": "**ours**",
    "streaming": "**`streaming()`**",
    "predict": "**`predict()`**",
    "FeatureLayer": "**`FeatureLayer`**",
    "load_audio": "**`load_audio`**",
}
READING_SUITES = ("tts", "classic", "cold", "s3")
NOT_RIVALS = ("memcpy", "tuned tf.data, fit")


def number(value):
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def ranged(spread):
    return f"{number(spread['median'])} ({number(spread['low'])}–{number(spread['high'])})"


def brief(result):
    return ", ".join(f"{key} {ranged(v) if isinstance(v, dict) else number(v)}" for key, v in result.items())


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def cell(result, key, scale=1.0, unit=""):
    return f"{number(result[key] * scale)}{unit}" if key in result else ""


def reading_cases(results, suites=READING_SUITES):
    cases = {}
    for suite in suites:
        for case, contenders in results[suite].items():
            cases.setdefault(case, {}).update(contenders)
    return cases


def best_rival(contenders, who):
    if who == "fit" and "tuned tf.data, fit" in contenders:
        return contenders["tuned tf.data, fit"]["rate"]["median"]
    rivals = [result["rate"]["median"] for name, result in contenders.items() if name not in (*OURS, *NOT_RIVALS)]
    return max(rivals, default=None)


def to_best_rival(contenders, who):
    rival = best_rival(contenders, who)
    return f"**{contenders[who]['rate']['median'] / rival:.1f}×**" if who in OURS and rival else ""


def reading_table(results, suites):
    rows = []
    for case, contenders in reading_cases(results, suites).items():
        for position, (who, result) in enumerate(contenders.items()):
            ratio = to_best_rival(contenders, who)
            memory = cell(result, "memory", 1e-6)
            if "batch_bytes" in result and result["batch_bytes"] > 4e6:
                memory += f" ({result['memory'] / result['batch_bytes']:.1f} batches)"
            costs = [
                cell(result, "cpu_per_row", 1e6),
                memory,
                cell(result, "first_batch"),
                cell(result, "padding", 100, "%"),
            ]
            rows.append(["" if position else case, OURS.get(who, who), ranged(result["rate"]), ratio, *costs])
    header = ["Work", "Reader", "Rows per second", "To best peer", "CPU µs per row", "Memory, MB", "First batch, s"]
    return table([*header, "Padding"], rows)


def rates_table(results, suites):
    """Of the cases that were measured as rates."""
    rows = []
    for case, contenders in reading_cases(results, suites).items():
        for position, (who, result) in enumerate(item for item in contenders.items() if "rate" in item[1]):
            rate = [ranged(result["rate"]), to_best_rival(contenders, who), cell(result, "cpu_per_row", 1e6)]
            rows.append(["" if position else case, OURS.get(who, who), *rate])
    return table(["Work", "Program", "Per second", "To best peer", "CPU µs each"], rows)


def figures_table(results, suites, *, columns):
    """`columns` maps each heading to a result's key and its scale."""
    rows = []
    for case, contenders in reading_cases(results, suites).items():
        for position, (who, result) in enumerate(contenders.items()):
            cells = [
                ranged(result[key]) if isinstance(result.get(key), dict) else cell(result, key, scale)
                for key, scale in columns.values()
            ]
            rows.append(["" if position else case, OURS.get(who, who), *cells])
    return table(["Work", "Program", *columns], rows)


def augmented_table(results, suites):
    rows = []
    for case, contenders in reading_cases(results, suites).items():
        for position, (who, result) in enumerate(contenders.items()):
            rivals = best_rival(contenders, who), contenders["Lhotse"]["rate"]["median"]
            ratios = [f"**{result['rate']['median'] / rival:.1f}×**" if who in OURS else "" for rival in rivals]
            costs = [cell(result, "cpu_per_row", 1e6), cell(result, "memory", 1e-6), cell(result, "first_batch")]
            rows.append(["" if position else case, OURS.get(who, who), ranged(result["rate"]), *ratios, *costs])
    header = ["Work", "Pipeline", "Rows per second", "To best peer", "To Lhotse"]
    return table([*header, "CPU µs per row", "Memory, MB", "First batch, s"], rows)


def commands_table(results, suites):
    rows = []
    for case, contenders in reading_cases(results, suites).items():
        for who, result in (item for item in contenders.items() if "seconds" in item[1]):
            ratio = result["seconds"]["median"] / contenders["tfaudio"]["seconds"]["median"]
            label = [case, "**`tfaudio`**"] if who == "tfaudio" else ["", who]
            ours = "" if who.startswith("tfaudio") else f"**{ratio:.1f}×**"
            rows.append([*label, ranged(result["seconds"]), ours, cell(result, "memory", 1e-6)])
    return table(["Command", "Program", "Seconds", "Ours is faster by", "Largest process, MB"], rows)


def containers_table(results, suites):
    rows = []
    for case, forms in reading_cases(results, suites).items():
        for position, (form, result) in enumerate(forms.items()):
            share = f"{forms['files']['seconds']['median'] / result['seconds']['median']:.0%}" if position else ""
            rows.append(
                ["" if position else case, form, ranged(result["seconds"]), share, cell(result, "memory", 1e-6)]
            )
    return table(["Conversion", "From", "Seconds", "Of the files' rate", "Largest process, MB"], rows)


def scale_table(results, suites):
    cases = reading_cases(results, suites)
    columns = [("index_bytes", 1e-6), ("first_batch", 1), ("memory", 1e-6), ("stall", 1e3)]
    rows = [[case, *(cell(only["scale"], *column) for column in columns)] for case, only in cases.items()]
    return table(
        ["Work", "Index, MB", "Open and first batch, s", "Memory, MB", "Longest wait at an epoch's end, ms"], rows
    )


def gil_table(results, suites):
    rows = [[case, f"{only['GIL']['share']:.0%}"] for case, only in reading_cases(results, suites).items()]
    return table(["Work", "Share of a batch's time that holds the GIL"], rows)


def draw_chart(results, suites):
    cases = reading_cases(results, suites)
    panels = {
        f"Reading {name}: utterances per second": {
            "tfaudio_input" if who == "train" else who: result["rate"]["median"]
            for who, result in cases[f"TFDataSet, {name}"].items()
            if who == "train" or who not in (*OURS, *NOT_RIVALS)
        }
        for name in ("mel + linear", "mel")
    }
    panels["Converting mel + linear: hours per minute"] = {
        "tfaudio_input" if who == "tfaudio" else who: 4 * 60 / result["seconds"]["median"]
        for who, result in cases["convert, mel + linear"].items()
    }
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10})
    figure, axes = plt.subplots(
        3, figsize=(7, 4.4), height_ratios=list(map(len, panels.values())), layout="constrained"
    )
    for axis, (title, rates) in zip(axes, panels.items(), strict=True):
        names = sorted(rates, key=rates.get)
        colours = ["#1f6feb" if name == "tfaudio_input" else "#afb8c1" for name in names]
        bars = axis.barh(names, [rates[name] for name in names], color=colours)
        axis.bar_label(bars, [number(rates[name]) for name in names], padding=4)
        axis.set_title(title, loc="left", fontsize=10, fontweight="bold")
        axis.set(xticks=[], xlim=(0, 1.12 * max(rates.values())), frame_on=False)
        axis.tick_params(length=0)
    figure.savefig(ROOT / "docs" / "speed.svg", metadata={"Date": None, "Creator": None})
    return figure


def write_table(name, make, page, results, suites):
    path, mark = ROOT / "docs" / page, f"<!-- {name}_table -->"
    filled = f"{mark}\n{make(results, suites)}\n{mark}"
    path.write_text(re.sub(f"{mark}.*?{mark}", lambda _: filled, path.read_text(), flags=re.DOTALL))


def with_columns(columns):
    return partial(figures_table, columns=columns)


_AGREEMENT = {
    "Of pYIN's voiced frames, % found": ("found", 100),
    "Of those, % within a semitone": ("within_semitone", 100),
    "Of its unvoiced frames, % voiced": ("falsely_voiced", 100),
}
_EXECUTOR_COSTS = {
    "Rows per second": ("rate", 1),
    "Workers' CPU ms per batch (*w*)": ("worker_cpu", 1e3),
    "Trainer's CPU ms per batch (*c*)": ("consumer_cpu", 1e3),
    "Workers per trainer": ("workers_per_trainer", 1),
}
_GRAPH = {"Graph, MB": ("graph_bytes", 1e-6), "Open and first batch, s": ("first_batch", 1)}
# Each table's name, what makes it, and the suites that it draws on.
TABLES = {
    "reading": (reading_table, READING_SUITES),
    "jobs": (reading_table, ["jobs"]),
    "recognition_and_fastspeech": (rates_table, ["asr", "fastspeech"]),
    "augmented": (augmented_table, ["augmented"]),
    "results": (rates_table, ["results"]),
    "serving": (rates_table, ["serving"]),
    "streaming": (reading_table, ["streaming"]),
    "graph": (with_columns(_GRAPH), ["streaming_graph"]),
    "executors": (with_columns(_EXECUTOR_COSTS), ["executors"]),
    "commands": (commands_table, ["conversion", "commands"]),
    "long_recording": (commands_table, ["long_recording"]),
    "containers": (containers_table, ["containers"]),
    "prosody": (commands_table, ["prosody"]),
    "pitch": (rates_table, ["prosody"]),
    "pitch_accuracy": (with_columns(_AGREEMENT), ["pitch_accuracy"]),
    "appending": (commands_table, ["appending"]),
    "after_appends": (rates_table, ["appending"]),
    "subsets": (with_columns({"Seconds": ("seconds", 1)}), ["subsets"]),
    "scale": (scale_table, ["scale"]),
    "gil": (gil_table, ["gil"]),
}
FIGURES = {
    f"the {name} table": (
        partial(write_table, name, make, "containers.md" if name == "containers" else "benchmarks.md"),
        suites,
    )
    for name, (make, suites) in TABLES.items()
} | {"the chart": (draw_chart, [*READING_SUITES, "conversion"])}


def publish(results, fresh_suites):
    """Rewrites what draws on a suite that has just run, provided that its other suites have results too."""
    for name, (write, suites) in FIGURES.items():
        if set(suites).isdisjoint(fresh_suites):
            continue
        if missing := [suite for suite in suites if suite not in results]:
            print(f"Left {name} as it is: it also needs --suites={','.join(missing)}.")
        else:
            write(results, suites)
            print(f"Rewrote {name}.")
