"""One InvokeModel call for each task, over JSON lines. With the argument "careless", an error is not caught."""

import json
import sys
import threading
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

bedrock = boto3.client("bedrock-runtime", config=Config(retries={"total_max_attempts": 1}))


def ask(task: dict[str, Any]) -> dict[str, Any]:
    body = {
        "anthropic_version": "bedrock-2023-05-31",
        "max_tokens": task["maxTokens"],
        "messages": [{"role": "user", "content": task["prompt"]}],
    }
    try:
        reply = bedrock.invoke_model(modelId=task["model"], body=json.dumps(body))
    except ClientError:
        if sys.argv[1] == "careless":
            raise
        return {"ok": False, "reason": "error"}
    return {"ok": True, "text": json.load(reply["body"])["content"][0]["text"]}


def work(task: dict[str, Any]) -> None:
    sys.stdout.write(json.dumps({"task": task["task"], **ask(task)}) + "\n")


print(json.dumps({"ready": True}))
for line in sys.stdin:
    threading.Thread(target=work, args=(json.loads(line),)).start()
