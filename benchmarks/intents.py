"""`gate.intents` beside oograph, in one process and on the same encoder, which caches nothing."""

import json
import os
import random
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

ROOT = Path(__file__).parent.parent
VENV = ROOT / "benchmarks" / ".peer-oograph"
PACKAGES = ["oograph", "numpy", "onnxruntime", "tokenizers", "huggingface-hub"]
DEEDS = [
    "cancel|call off|drop|stop",
    "renew|extend|prolong|keep for another year",
    "pay for|settle the bill for|send money for|cover the cost of",
    "complain about|report a problem with|raise an issue about|protest about",
    "upgrade|improve|get a better version of|move to a higher tier of",
    "transfer|hand over|give someone else|sign over",
    "pause|suspend|freeze|put on hold",
    "see the terms of|read the contract for|check the conditions of|view the rules of",
    "book|order|reserve|sign up for",
    "get a receipt for|get an invoice for|have proof of purchase for|print the bill for",
]
THINGS = [
    "gym membership",
    "car insurance",
    "hotel room",
    "flight",
    "phone plan",
    "parking permit",
    "magazine",
    "broadband",
    "storage unit",
    "piano lessons",
    "meal kit",
    "train pass",
    "web hosting",
    "dental cover",
    "cleaning service",
]
FRAMES = ["I want to {} my {}", "how do I {} the {}", "please {} our {}", "can you {} this {}"]
FRAMES += ["help me {} a {}", "is it possible to {} my {}", "we need to {} the {} today"]


def made_up(count):
    """Examples and requests from templates. They measure speed, and say little of accuracy."""
    chance, examples, singles = random.Random(count), [], []
    for number, (deed, thing) in enumerate(chance.sample(list(product(DEEDS, THINGS)), count)):
        texts = [frame.format(verb, thing) for frame in FRAMES for verb in deed.split("|")]
        records = [{"text": t, "intents": [f"intent_{number}"]} for t in chance.sample(texts, 28)]
        examples, singles = examples + records[:20], singles + records[20:]
    requests = []
    for size in [1, 1, 1, 1, 2, 3] * 10:
        parts = chance.sample(singles, size)
        text = chance.choice([". Also, ", ", and ", "; "]).join(part["text"] for part in parts)
        requests.append({"text": text, "intents": [part["intents"][0] for part in parts]})
    return examples, requests


def compare(examples, requests):
    from oograph import intent as theirs

    from gate.intents import IntentClassifier
    from gate.intents.records import LabelledRequest, naming
    from gate.intents.training import taught
    from gate.judges.encoder import shared_encoder

    encoder = shared_encoder().wait() or sys.exit(shared_encoder().why_not)

    class Lists:
        def encode(self, texts):
            return encoder.encode(texts).tolist()

    records = [LabelledRequest(**each) for each in examples]
    catalogue = taught(naming(records), records)
    intents = [theirs.Intent(each.name, each.meaning, each.examples) for each in catalogue.intents]
    peer = theirs.IntentClassifier(intents, theirs.EmbeddingScorer(Lists()))
    if len(intents) <= 30:  # It takes the square of the examples, in plain Python.
        peer.calibrate()
    found = {"intents": len(intents)}
    for name, classifier in {
        "ours": IntentClassifier(catalogue, model=None),
        "oograph": peer,
    }.items():
        seconds = right = 0
        for each in requests:
            encoder._vector.cache_clear()
            started = time.process_time()
            result = classifier.classify(each["text"])
            seconds += time.process_time() - started
            right += set(result.intents) == set(each["intents"])
        found[name] = {"requests_per_s": round(len(requests) / seconds, 1)}
        if len(intents) <= 30 or name == "ours":
            found[name]["exact_set"] = round(right / len(requests), 2)
    speeds = [found[name]["requests_per_s"] for name in ("ours", "oograph")]
    return found | {"ratio": round(speeds[0] / speeds[1], 1)}


def beside_oograph(folder, options):
    from benchmarks.peer import newer_python

    if not (VENV / "ready").exists():
        subprocess.run([newer_python(13), "-m", "venv", "--clear", VENV], check=True)
        pins = ["-c", ROOT / "constraints.txt"]
        subprocess.run([VENV / "bin/pip", "install", "--quiet", *pins, *PACKAGES], check=True)
        (VENV / "ready").touch()
    files = [path.resolve() for path in options.intents or ()]
    command = [VENV / "bin/python", "-m", "benchmarks.intents", *files]
    env = os.environ | {"NACE_REVIEW_ENCODER": "", "OPENBLAS_NUM_THREADS": "1"}
    return {"vs_oograph": json.loads(subprocess.check_output(command, cwd=ROOT, env=env))}


if __name__ == "__main__":
    given = [list(map(json.loads, Path(name).read_text().splitlines())) for name in sys.argv[1:]]
    print(json.dumps([compare(*data) for data in ([given] if given else map(made_up, (15, 150)))]))
