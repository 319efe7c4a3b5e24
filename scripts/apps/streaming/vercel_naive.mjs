// The same service as it is often first written. Do not copy it.
//
// It has no deadline, and shows a stream that ended early as a whole answer.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { bedrock } from "@ai-sdk/amazon-bedrock";
import { streamText } from "ai";

createServer(async (request, response) => {
  if (request.url !== "/chat") return response.end();
  const { prompt } = await json(request);
  const model = bedrock("us.anthropic.claude-sonnet-4-5-20250929-v1:0");
  streamText({ model, prompt, maxOutputTokens: 1000 }).pipeUIMessageStreamToResponse(response);
}).listen(Number(process.env.PORT), "127.0.0.1");
