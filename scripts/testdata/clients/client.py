"""A JSON-lines program on the client that its argument names. With a second, "stream", it streams.

It exits before it sends anything unless the endpoint that the client has resolved is loopback.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

Ask = Callable[[str, str, int], str]


def require_loopback(url: str) -> None:
    if urlsplit(url).hostname != "127.0.0.1":
        sys.exit(f"nothing was sent, since the endpoint is {url}")


def on_litellm(operation: str) -> Ask:
    # Otherwise the import fetches a price list.
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    import litellm
    from litellm.llms.bedrock.base_aws_llm import BaseAWSLLM

    for url in BaseAWSLLM().get_runtime_endpoint(None, None, os.environ["AWS_REGION"]):
        require_loopback(url)

    def ask(model: str, prompt: str, max_tokens: int) -> str:
        messages = [{"role": "user", "content": prompt}]
        reply = litellm.completion(model=f"bedrock/{operation}/{model}", messages=messages, max_tokens=max_tokens)
        return str(reply.choices[0].message.content)

    return ask


def on_anthropic(mantle: bool) -> Ask:
    import anthropic

    client = anthropic.AnthropicBedrockMantle() if mantle else anthropic.AnthropicBedrock()
    require_loopback(str(client.base_url))

    def ask(model: str, prompt: str, max_tokens: int) -> str:
        reply = client.messages.create(
            model=model, messages=[{"role": "user", "content": prompt}], max_tokens=max_tokens
        )
        return str(reply.content)

    return ask


def stream_litellm(operation: str, task: dict[str, Any]) -> Iterator[str]:
    import litellm

    for chunk in litellm.completion(
        model=f"bedrock/{operation}/{task['model']}",
        messages=[{"role": "user", "content": task["prompt"]}],
        max_tokens=task["maxTokens"],
        stream=True,
    ):
        yield chunk.choices[0].delta.content or ""


def stream_anthropic(task: dict[str, Any]) -> Iterator[str]:
    import anthropic

    with anthropic.AnthropicBedrock(max_retries=0).messages.stream(
        model=task["model"], messages=[{"role": "user", "content": task["prompt"]}], max_tokens=task["maxTokens"]
    ) as stream:
        yield from stream.text_stream


def stream(client: str, operation: str, task: dict[str, Any]) -> str:
    for delta in stream_litellm(operation, task) if client == "litellm" else stream_anthropic(task):
        print(json.dumps({"task": task["task"], "delta": delta}))
    return ""


def main() -> None:
    client, _, operation = sys.argv[1].partition("-")
    ask = on_litellm(operation or "converse") if client == "litellm" else on_anthropic(mantle=client == "mantle")
    print(json.dumps({"ready": True}))
    for line in sys.stdin:
        task = json.loads(line)
        try:
            if "stream" in sys.argv:
                answer = {"ok": True, "text": stream(client, operation or "converse", task)}
            else:
                answer = {"ok": True, "text": ask(task["model"], task["prompt"], task["maxTokens"])}
        except Exception as error:
            print(error, file=sys.stderr)
            answer = {"ok": False, "reason": "error"}
        print(json.dumps({"task": task["task"], **answer}))


main()
