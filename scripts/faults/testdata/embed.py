"""Indexes each task as three chunks, over JSON lines. With the argument "careless", one that fails is skipped.

With "mean" it gives the mean of their vectors, and with "stale" the first task's every time.
"""

import json
import sys
import time
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

bedrock = boto3.client("bedrock-runtime", config=Config(retries={"total_max_attempts": 1}))
means: list[list[float]] = []


def embed(model: str, chunk: str) -> list[float] | None:
    for _ in range(1 if sys.argv[1] == "careless" else 3):
        try:
            reply = bedrock.invoke_model(modelId=model, body=json.dumps({"inputText": chunk, "dimensions": 256}))
            return list(json.load(reply["body"])["embedding"])
        except ClientError:
            time.sleep(0.5)
    return None


def index(task: dict[str, Any]) -> dict[str, Any]:
    vectors = [embed(task["model"], f"{part}: {task['prompt']}") for part in range(3)]
    if None in vectors and sys.argv[1] != "careless":
        return {"ok": False, "reason": "attempts"}
    if sys.argv[1] in ("mean", "stale"):
        means.append([round(sum(parts) / 3, 4) for parts in zip(*filter(None, vectors), strict=True)])
        return {"ok": True, "text": json.dumps(means[0 if sys.argv[1] == "stale" else -1])}
    return {"ok": True, "text": "indexed"}


print(json.dumps({"ready": True}))
for line in sys.stdin:
    task = json.loads(line)
    print(json.dumps({"task": task["task"], **index(task)}))
