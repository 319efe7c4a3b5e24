"""The corrected Python service, with Anthropic's SDK, and so InvokeModel, in place of boto3."""

import os
from http.server import ThreadingHTTPServer
from typing import Any

import anthropic
import corrected
from botocore.exceptions import BotoCoreError, ClientError

client = anthropic.AnthropicBedrock(max_retries=0, timeout=corrected.DEADLINE)


class AsConverse:
    def converse(self, modelId: str, messages: Any, inferenceConfig: Any) -> Any:
        try:
            reply = client.messages.create(
                model=modelId,
                max_tokens=inferenceConfig["maxTokens"],
                messages=[{"role": "user", "content": messages[0]["content"][0]["text"]}],
            )
        except anthropic.APIStatusError as error:
            headers = error.response.headers
            code = headers.get("x-amzn-errortype", "").partition(":")[0]
            http = {"HTTPStatusCode": error.status_code, "HTTPHeaders": headers}
            raise ClientError({"Error": {"Code": code}, "ResponseMetadata": http}, "InvokeModel") from error
        except anthropic.APIConnectionError as error:
            raise BotoCoreError from error
        return {
            "output": {"message": {"content": [block.model_dump() for block in reply.content]}},
            "stopReason": reply.stop_reason,
            "usage": {"inputTokens": reply.usage.input_tokens, "outputTokens": reply.usage.output_tokens},
        }


corrected.bedrock = AsConverse()
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), corrected.Handler).serve_forever()
