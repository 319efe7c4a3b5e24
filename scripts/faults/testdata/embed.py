"""Indexes each task as three chunks, over JSON lines. With the argument "careless", one that fails is skipped."""

import json
import sys
import time
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

bedrock = boto3.client("bedrock-runtime", config=Config(retries={"total_max_attempts": 1}))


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
    return {"ok": True, "text": "indexed"}


print(json.dumps({"ready": True}))
for line in sys.stdin:
    task = json.loads(line)
    print(json.dumps({"task": task["task"], **index(task)}))
