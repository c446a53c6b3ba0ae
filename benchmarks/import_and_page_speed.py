"""How long `data import` takes, and the page takes to open, as their inputs grow.

python benchmarks/import_and_page_speed.py
"""

import shutil
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import dqbench

MESSAGES = {
    "irc": "[09:15] <ana{who}> message {k}: where did you leave the ladder?\n",
    "whatsapp": "3/4/24, 09:15 - Ana {who}: message {k}, where did you leave the ladder?\n",
    "vtt": "{k}\n00:00:01.000 --> 00:00:04.200\nAna {who}: message {k}, where did you leave the ladder?\n\n",
    "plain": "Ana {who}: message {k}, where did you leave the ladder?\n",
}


def importing():
    for name, message in MESSAGES.items():
        for count in (10_000, 100_000):
            Path("log.txt").write_text("".join(message.format(k=k, who=k % 7) for k in range(count)))
            began = time.perf_counter()
            dqbench.import_transcripts("log.txt", f"{name}{count}.jsonl")
            print(f"{name}: {count:,} messages in {time.perf_counter() - began:.2f} s")


def opening():
    from playwright.sync_api import sync_playwright

    data = dqbench.load_dataset("molweni")
    runs = [
        dqbench.score(
            {q.id: q.dialogue.utterances[k % len(q.dialogue.utterances)].text for q in data.queries}, data, name=f"s{k}"
        )
        for k in range(10)
    ]
    dqbench.report(runs, out="report.html")
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        began = time.perf_counter()
        page.goto(Path("report.html").absolute().as_uri())
        page.wait_for_selector(".conversation")
        opened = time.perf_counter()
        page.fill("#search", "kernel")
        print(
            f"Ten systems on Molweni: opens in {opened - began:.2f} s, filters in {time.perf_counter() - opened:.2f} s"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        importing()
        opening()
