"""Write docs/results.md, and the scores on each card, from the summaries in reference_models/runs.

    python reference_models/results.py
    python reference_models/results.py --keep runs/mine --name friendsqa-limn-base-seed0 --command "dqbench train ..."

`--keep` first adds a summary, without predictions or local paths: of a run, of an attack, or of a file that holds
the output of `dqbench compare --json`.
"""

import argparse
import csv
import json
import re
from importlib.resources import files
from pathlib import Path
from statistics import fmean

import dqbench
from dqbench.files import write_json
from dqbench.models.catalog import REFERENCE
from dqbench.reports.formats import markdown_text
from dqbench.reports.widgets import figure, interval, p_value
from dqbench.runs.systems import group_systems, unseeded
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
splits under the `squad` protocol, and settings were chosen on dev. A row is the mean of the seeds that it lists, and
± is half the width of a 95% interval for F1, clustered by dialogue. `quick` and `base` start from a backbone that was
already tuned on SQuAD, so they do not reproduce a paper's row: see [training](training.md). Quoted figures come from
their authors' scorers.
"""
PAIRED = """From `dqbench compare`, on all test questions. The test counts the variance between dialogues and between
seeds, and p has Holm's correction within each command.
"""
ATTACKED = "F1 on the attacked questions of FriendsQA, with the attack's seed 0, as a mean over the model's seeds.\n"


def read(path):
    return json.loads(path.read_bytes())


def keep(source, name, command):
    if source.is_file():
        record = read(source)
        for system in record["systems"]:
            del system["runs"]
        write_json(HERE / "runs" / name / "comparison.json", record | {"command": command})
        return
    for relative in ("attack.json", "clean/run.json") if (source / "attack.json").exists() else ("run.json",):
        record = {
            key: value for key, value in read(source / relative).items() if key not in ("run", "runs", "examples")
        }
        write_json(HERE / "runs" / name / relative, record | {"command": command})


def table(headers, rows):
    lines = [headers, ["--:" if header in SCORES else ":--" for header in headers], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def measured(runs):
    """A row for each system, with the means of its seeds."""
    rows = []
    for seeds in (system.runs for system in group_systems(runs)):
        run, details = seeds[0], seeds[0].record["model"]["details"]
        training = details.get("training")
        budget = f"{training['steps']:,} steps" if training else "untrained"
        if extra := details.get("extra_training_data"):
            budget += f"; extra data: {', '.join(extra)}"
        machine = training or details
        hardware = f"{machine['hardware']}, {machine['precision']}" if "hardware" in machine else "any"
        scores = [figure(fmean(run.metrics[metric] for run in seeds)) for metric in METRICS]
        margin = figure(fmean(run.intervals["f1"][1] - run.metrics["f1"] for run in seeds))
        each = [f"{r.record['model']['details']['seed']}: {figure(r.metrics['f1'])}" for r in seeds if training]
        about = map(markdown_text, [", ".join(each) or "–", details.get("backbone", "none"), budget, hardware])
        rows.append([TITLES[run.record["data"]["name"]], markdown_text(run.name), *scores, margin, *about])
    rows.sort(key=lambda row: (row[0], float(row[5])))
    return table(["Data set", "Model", *SCORES, "±", "Seed: F1", "Backbone", "Budget", "Hardware"], rows)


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
    groups = {}
    for path in paths:
        result = read(path)
        groups.setdefault((dqbench.load_run(path.parent / "clean").name, unseeded(result["name"])), []).append(result)
    rows = []
    for (model, attack), seeds in sorted(groups.items()):
        parts, tests = [seed["subset"] for seed in seeds], [seed["tests"]["attack"] for seed in seeds]
        scores = [
            figure(parts[0][k] and fmean(part[k]["f1"] for part in parts)) for k in ("clean", "control", "attack")
        ]
        drop = figure(fmean(test["difference"] for test in tests), "+")
        margin = figure(fmean(test["interval"][1] - test["difference"] for test in tests))
        rows.append([markdown_text(model), attack, str(len(seeds)), f"{parts[0]['n']:,}", *scores, drop, margin])
    return table(["Model", "Attack", "Seeds", "n", "Original", "Control", "Attacked", "Difference", "±"], rows)


def paired(paths):
    rows = []
    for record in map(read, paths):
        seeds = {system["name"]: system["seeds"] for system in record["systems"]}
        title = TITLES[re.search(r"data:(\w+)", record["signature"])[1]]
        for test in record["comparisons"]:
            names = [markdown_text(test[side]) for side in "ba"]
            result = [figure(test["difference"], "+"), interval(test["interval"], "+"), p_value(test["p_adjusted"])]
            rows.append([title, *names, f"{seeds[test['b']]}, {seeds[test['a']]}", *result])
    return table(["Data set", "Model", "Against", "Seeds", "F1 difference", "Interval", "p"], rows)


def commands(paths):
    """Summaries that differ only in their seed share a line."""
    lines = {
        (re.sub(r"-seed\d+$", "", path.parent.name), re.sub(r"--seed \d+", "--seed N", read(path)["command"])): None
        for path in paths
    }
    return table(["Summary", "Command"], [[name, f"`{command}`"] for name, command in lines])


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
    parts = [INTRODUCTION]
    for name, title in TITLES.items():
        own = [run for run in runs if run.record["data"]["name"] == name]
        parts += [f"## {title}\n", measured(own), quoted(lambda row, name=name: row["dataset"] == name)]
    parts += ["## Paired tests\n", PAIRED, paired(sorted(HERE.glob("runs/*/comparison.json")))]
    parts += ["## Under attack\n", ATTACKED, robustness(sorted(HERE.glob("runs/*/attack.json")))]
    parts += ["## Commands\n", commands(sorted(HERE.glob("runs/*/*.json")))]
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
    parser.add_argument("--keep", type=Path, help="a run's or an attack's folder, or a comparison's file")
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
