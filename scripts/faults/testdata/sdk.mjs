// One call of the JavaScript SDK for each task, with its default retries.
import { createInterface } from "node:readline";
import { BedrockRuntimeClient, ConverseCommand } from "@aws-sdk/client-bedrock-runtime";

const bedrock = new BedrockRuntimeClient();
console.log(JSON.stringify({ ready: true }));
for await (const line of createInterface({ input: process.stdin })) {
  const { task, prompt, model, maxTokens } = JSON.parse(line);
  const messages = [{ role: "user", content: [{ text: prompt }] }];
  bedrock
    .send(new ConverseCommand({ modelId: model, messages, inferenceConfig: { maxTokens } }))
    .then(({ output }) => ({ ok: true, text: output.message.content[0].text }), (error) => ({ ok: false, reason: error.name }))
    .then((answer) => console.log(JSON.stringify({ task, ...answer })));
}
