// A JSON-lines program that passes on the stream of the client that its argument names.
import { createInterface } from "node:readline";

/** @type {Record<string, (model: string, prompt: string, ceiling: number) => AsyncIterable<string>>} */
const clients = {
  async *langchain(model, prompt, maxTokens) {
    const { ChatBedrockConverse } = await import("@langchain/aws");
    const clientOptions = { endpoint: process.env.AWS_ENDPOINT_URL_BEDROCK_RUNTIME, maxAttempts: 1 };
    const chat = new ChatBedrockConverse({ model, maxTokens, region: process.env.AWS_REGION, maxRetries: 0, clientOptions });
    for await (const chunk of await chat.stream(prompt)) yield chunk.text;
  },
  async *vercel(model, prompt, maxOutputTokens) {
    const [{ bedrock }, { streamText }] = await Promise.all([import("@ai-sdk/amazon-bedrock"), import("ai")]);
    for await (const part of streamText({ model: bedrock(model), prompt, maxOutputTokens, maxRetries: 0 }).fullStream) {
      if (part.type === "text-delta") yield part.text;
      if (part.type === "error") throw part.error;
    }
  },
  async *anthropic(model, content, max_tokens) {
    const { AnthropicBedrock } = await import("@anthropic-ai/bedrock-sdk");
    const stream = new AnthropicBedrock({ maxRetries: 0 }).messages.stream({ model, max_tokens, messages: [{ role: "user", content }] });
    for await (const event of stream) yield event.delta?.text ?? "";
    await stream.finalMessage();
  },
};

/** @param {object} message */
const say = (message) => console.log(JSON.stringify(message));

say({ ready: true });
for await (const line of createInterface({ input: process.stdin })) {
  const { task, model, prompt, maxTokens } = JSON.parse(line);
  try {
    for await (const delta of clients[process.argv[2]](model, prompt, maxTokens)) say({ task, delta });
    say({ task, ok: true });
  } catch (error) {
    say({ task, ok: false, reason: error.message });
  }
}
