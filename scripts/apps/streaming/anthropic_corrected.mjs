// A chat service on Anthropic's SDK that streams plain text. That has no word for a failure but a broken connection.
import { AnthropicBedrock } from "@anthropic-ai/bedrock-sdk";
import { controlled, GaveUp, MAX_TOKENS, MODEL, serve } from "./control.mjs";

// Its own timeout covers only the wait for the headers.
const client = new AnthropicBedrock({ maxRetries: 0 });

/**
 * @param {string} prompt
 * @param {AbortSignal} signal
 */
async function* attempt(prompt, signal) {
  const request = { model: MODEL, max_tokens: MAX_TOKENS, messages: [{ role: "user", content: prompt }], stream: true };
  let stopReason;
  for await (const event of await client.messages.create(request, { signal })) {
    if (event.delta?.type === "text_delta") yield event.delta.text;
    if (event.type === "message_delta") stopReason = event.delta.stop_reason;
  }
  if (!stopReason) throw new Error("the stream ended early");
  if (!["end_turn", "stop_sequence"].includes(stopReason)) throw new GaveUp(stopReason === "max_tokens" ? "truncated" : "content");
}

/** @param {any} error */
const describe = (error) => ({ status: error.status, retryAfter: error.headers?.get("retry-after") });

serve(async ({ prompt, deadlineMs }, response) => {
  response.setHeader("Content-Type", "text/plain; charset=utf-8");
  try {
    for await (const text of controlled(deadlineMs, (signal) => attempt(prompt, signal), describe)) response.write(text);
    response.end();
  } catch (error) {
    if (response.headersSent) response.destroy();
    else response.writeHead(503).end(JSON.stringify({ reason: error.message }));
  }
});
