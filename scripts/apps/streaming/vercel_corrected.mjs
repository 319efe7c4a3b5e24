// A chat service on the Vercel AI SDK, which ends its UI message stream with an error unless the answer is whole.
import { bedrock } from "@ai-sdk/amazon-bedrock";
import { createUIMessageStream, pipeUIMessageStreamToResponse, streamText } from "ai";
import { controlled, GaveUp, MAX_TOKENS, MODEL, serve } from "./control.mjs";

/**
 * @param {string} prompt
 * @param {AbortSignal} abortSignal
 */
async function* attempt(prompt, abortSignal) {
  const options = { model: bedrock(MODEL), prompt, maxOutputTokens: MAX_TOKENS, maxRetries: 0, abortSignal };
  let stopReason;
  for await (const part of streamText({ ...options, onError() {} }).fullStream) {
    if (part.type === "text-delta") yield part.text;
    if (part.type === "error") throw part.error;
    if (part.type === "finish") stopReason = part.rawFinishReason;
  }
  // A stream that ended early still has a finish part, but no stop reason.
  if (!stopReason) throw new Error("the stream ended early");
  if (!["end_turn", "stop_sequence"].includes(stopReason)) throw new GaveUp(stopReason === "max_tokens" ? "truncated" : "content");
}

/** @param {any} error */
const describe = (error) => ({ status: error.statusCode, retryAfter: error.responseHeaders?.["retry-after"] });

serve(({ prompt, deadlineMs }, response) => {
  const stream = createUIMessageStream({
    async execute({ writer }) {
      writer.write({ type: "text-start", id: "answer" });
      for await (const delta of controlled(deadlineMs, (signal) => attempt(prompt, signal), describe)) {
        writer.write({ type: "text-delta", id: "answer", delta });
      }
      writer.write({ type: "text-end", id: "answer" });
    },
    onError: (error) => (error instanceof GaveUp ? error.message : "error"),
  });
  pipeUIMessageStreamToResponse({ response, stream });
});
