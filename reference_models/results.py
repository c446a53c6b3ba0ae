"""Write docs/results.md, and the scores on each card, from the summaries in reference_models/runs.

    python reference_models/results.py
    python reference_models/results.py --keep runs/mine --name limn-base --command "dqbench train ..."

`--keep` first adds the summary of a run or an attack, without its predictions or local paths.
"""

import argparse
import csv
import json
import re
from importlib.resources import files
from pathlib import Path

import dqbench
from dqbench.adapters.lookup import REFERENCE
from dqbench.files import write_json
from dqbench.reports.formats import markdown_text
from dqbench.reports.widgets import figure, interval, p_value
from dqbench.runs.systems import unseeded
from dqbench.scoring import METRICS

HERE = Path(__file__).parent
TITLES = {"friendsqa": "FriendsQA", "molweni": "Molweni"}
SCORES = [metric.upper() for metric in METRICS]
PUBLISHED_AS = {
    "bert": ("BERT", "Baseline"),
    "bertpre": ("BERTpre",),
    "graph": ("BERT + Graph", "BERTpre + Graph", "BERTpre + predicted Graph"),
    "rnet": ("R-NET", "R-NET + Graph"),
    "sup": ("SUP",),
    "sup-mi": ("SUP+MI",),
    "sup-biden": (),
    "maskattn-graph": ("MaskAttn+Graph",),
    "cada": ("CADA",),
    "limn": ("LIMN",),
}
WANTED = [
    *((model, "friendsqa", "quick") for model in REFERENCE),
    *((model, "friendsqa", "base") for model in ("bert", "limn", "graph")),
    *((model, "molweni", "base") for model in ("bert", "limn")),
    *((model, "friendsqa", "paper") for model in ("bert", "graph", "limn")),
]
INTRODUCTION = """# Results

Written by `reference_models/results.py` from the summaries in `reference_models/runs`. Scores are on whole test
splits under the `squad` protocol, and settings were chosen on dev. A trained row is one seed at a CPU's budget, on a
backbone that was already tuned on SQuAD, so it does not reproduce a paper's row: see [training](training.md).
Intervals are clustered by dialogue. Quoted figures come from their authors' scorers.
"""


def keep(source, name, command):
    for relative in ("attack.json", "clean/run.json") if (source / "attack.json").exists() else ("run.json",):
        record = json.loads((source / relative).read_bytes())
        record = {key: value for key, value in record.items() if key not in ("run", "runs", "examples")}
        write_json(HERE / "runs" / name / relative, record | {"command": command})


def table(headers, rows):
    lines = [headers, ["--:" if header in SCORES else ":--" for header in headers], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def measured(runs):
    rows = []
    for run in sorted(runs, key=lambda run: (run.record["data"]["name"], run.metrics["f1"])):
        details = run.record["model"]["details"]
        training = details.get("training")
        budget = f"{training['steps']:,} steps, seed {training['seed']}" if training else "untrained"
        if extra := details.get("extra_training_data"):
            budget += f"; extra data: {', '.join(extra)}"
        machine = training or details
        hardware = f"{machine['hardware']}, {machine['precision']}" if "hardware" in machine else "any"
        about = [details.get("backbone", "none"), budget, hardware]
        scores = [*(figure(run.metrics[metric]) for metric in METRICS), interval(run.intervals["f1"])]
        rows.append([TITLES[run.record["data"]["name"]], markdown_text(run.name), *scores, *map(markdown_text, about)])
    return table(["Data set", "Model", *SCORES, "F1 interval", "Backbone", "Budget", "Hardware"], rows)


def quoted(wanted):
    text = (files("dqbench.reports") / "published.csv").read_text(encoding="utf-8")
    rows = [
        [
            TITLES[r["dataset"]],
            r["model"],
            *(r[m] or "–" for m in METRICS),
            r["backbone"],
            f"{r['source']}. {r['note']}",
        ]
        for r in sorted(csv.DictReader(text.splitlines()), key=lambda row: row["dataset"])
        if r["table"] == "main" and wanted(r)
    ]
    return table(["Data set", "Quoted", *SCORES, "Backbone", "Source"], rows) if rows else ""


def robustness(paths):
    rows = []
    for path in paths:
        result, clean = json.loads(path.read_bytes()), dqbench.load_run(path.parent / "clean")
        part, test = result["subset"], result["tests"]["attack"]
        scores = [figure(part[key] and part[key]["f1"]) for key in ("clean", "control", "attack")]
        drop = [figure(test["difference"], "+"), interval(test["interval"], "+"), p_value(test["p_clustered"])]
        rows.append([markdown_text(clean.name), unseeded(result["name"]), f"{part['n']:,}", *scores, *drop])
    return table(["Model", "Attack", "n", "Original", "Control", "Attacked", "Difference", "Interval", "p"], rows)


def unmeasured(runs):
    done = {
        (r.record["model"]["name"], r.record["data"]["name"], r.record["model"]["details"].get("preset")) for r in runs
    }
    lines = [
        f"dqbench eval --model {model} --dataset {dataset} --set preset={preset}"
        + " --knowledge gold" * (model == "graph" and preset != "quick")
        for model, dataset, preset in WANTED
        if (model, dataset, preset) not in done
    ]
    kept = {path.name for path in (HERE / "runs").iterdir()}
    return lines + [
        f"dqbench run reference_models/experiments/{path.name}"
        for path in sorted((HERE / "experiments").glob("*.toml"))
        if path.stem != "all-quick" and not any(name.startswith(path.stem) for name in kept)
    ]


def pages():
    """Each page's path and its text."""
    runs = [dqbench.load_run(path) for path in sorted(HERE.glob("runs/*/run.json"))]
    attacks = sorted(HERE.glob("runs/*/attack.json"))
    parts = [INTRODUCTION]
    for name, title in TITLES.items():
        own = [run for run in runs if run.record["data"]["name"] == name]
        parts += [f"## {title}\n", measured(own), quoted(lambda row, name=name: row["dataset"] == name)]
    parts += ["## Under attack\n", "F1 on the attacked questions of FriendsQA, with seed 0.\n", robustness(attacks)]
    summaries = sorted([*(run.path / "run.json" for run in runs), *attacks])
    commands = [[path.parent.name, f"`{json.loads(path.read_bytes())['command']}`"] for path in summaries]
    parts += ["## Commands\n", table(["Summary", "Command"], commands)]
    missing = "".join(f"$ {line}\n" for line in unmeasured(runs))
    parts += ["## Not yet measured\n", f"The `paper` preset needs a GPU.\n\n```console\n{missing}```\n"]
    yield HERE.parent / "docs/results.md", "\n".join(parts)
    for model, names in PUBLISHED_AS.items():
        own = [run for run in runs if run.record["model"]["name"] == model]
        scores = [measured(own) if own else "Not yet measured.\n", quoted(lambda row, n=names: row["model"] in n)]
        card = HERE / f"{model}.md"
        text = re.split("^## Scores\n", card.read_text(encoding="utf-8"), flags=re.MULTILINE)[0]
        intro = "On the test splits. The [results page](../docs/results.md) has the commands.\n"
        yield card, "\n".join([f"{text}## Scores\n", intro, *filter(None, scores)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keep", type=Path, help="a run's or an attack's folder")
    parser.add_argument("--name", help="the summary's folder; start it with the experiment's name, if it is from one")
    parser.add_argument("--command", help="what made the run")
    args = parser.parse_args()
    if args.keep:
        if not (args.name and args.command):
            parser.error("--keep needs --name and --command")
        keep(args.keep, args.name, args.command)
    for path, text in pages():
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
