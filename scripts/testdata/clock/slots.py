"""A JSON-lines program with ten slots and no queue, which computes for $COMPUTE seconds after each reply."""

import json
import os
import sys
import threading

from app import compute, converse

slots = threading.Semaphore(10)


def say(message: dict[str, object]) -> None:
    sys.stdout.write(json.dumps(message) + "\n")
    sys.stdout.flush()


def serve(task: str, prompt: str) -> None:
    text = converse(prompt)
    compute(float(os.environ.get("COMPUTE", 0)))
    slots.release()
    say({"task": task, "ok": True, "text": text})


say({"ready": True})
for line in sys.stdin:
    task = json.loads(line)
    if slots.acquire(blocking=False):
        threading.Thread(target=serve, args=[task["task"], task["prompt"]]).start()
    else:
        say({"task": task["task"], "ok": False, "reason": "concurrency"})
