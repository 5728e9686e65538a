"""Runs the suites, and writes their figures into the manual and the README's chart."""

import json
from pathlib import Path

from absl import app, flags

from benchmarks import publishing
from benchmarks.inputs import Inputs
from benchmarks.suites import SUITES

CORPORA = flags.DEFINE_string("corpora", None, "The folder of real corpora.", required=True)
WORK = flags.DEFINE_string("work", "build/bench", "Where inputs and results are kept. It needs about 40 GB.")
PEERS = flags.DEFINE_string("peers", ".venv-peers/bin/python", "The Python that has Lhotse and torch.")
ONLY = flags.DEFINE_list("suites", list(SUITES), "The suites to run. The others keep their last results.")


def main(_):
    inputs = Inputs(Path(CORPORA.value).resolve(), Path(WORK.value).resolve())
    saved = inputs.work / "results.json"
    results = json.loads(saved.read_text()) if saved.exists() else {}
    for name in ONLY.value:
        results[name] = {}
        for case, contenders in SUITES[name](inputs, str(Path(PEERS.value).absolute())):
            results[name][case] = contenders
            print(
                case,
                *(f"  {who}: {publishing.brief(result)}" for who, result in contenders.items()),
                sep="\n",
                flush=True,
            )
        saved.write_text(json.dumps(results, indent=1))
        publishing.publish(results, [name])


if __name__ == "__main__":
    app.run(main)
