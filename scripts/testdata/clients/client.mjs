// A JSON-lines program on Anthropic's SDK. It exits before it sends anything unless
// the endpoint that the client has resolved is loopback.
import { createInterface } from "node:readline";
import { AnthropicBedrock } from "@anthropic-ai/bedrock-sdk";

const client = new AnthropicBedrock();
if (new URL(client.baseURL).hostname !== "127.0.0.1") {
  console.error(`nothing was sent, since the endpoint is ${client.baseURL}`);
  process.exit(1);
}

console.log(JSON.stringify({ ready: true }));
for await (const line of createInterface({ input: process.stdin })) {
  const { task, model, prompt, maxTokens } = JSON.parse(line);
  try {
    const messages = [{ role: "user", content: prompt }];
    const reply = await client.messages.create({ model, messages, max_tokens: maxTokens });
    console.log(JSON.stringify({ task, ok: true, text: reply.content[0].text }));
  } catch (error) {
    console.error(error.message);
    console.log(JSON.stringify({ task, ok: false, reason: "error" }));
  }
}
