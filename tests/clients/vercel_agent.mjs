// The Vercel AI SDK with a tool that takes zod's e-mail address. Usage: vercel_agent.mjs URL API
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [url, api] = process.argv.slice(2);
const settings = { name: "booster", baseURL: `${url}/v1`, apiKey: "none" };
const providers = { chat: createOpenAICompatible, responses: createOpenAI, anthropic: createAnthropic };
const calls = [];

const result = streamText({
  model: providers[api](settings)("granite"),
  prompt: "Send an invitation to ada.l@example.com.",
  temperature: 0,
  maxOutputTokens: 120,
  stopWhen: stepCountIs(4),
  tools: {
    invite: tool({
      description: "Send an invitation to an e-mail address",
      inputSchema: z.object({ address: z.email() }),
      execute: async (input) => {
        calls.push(input);
        return "The invitation was sent, with the number 17.";
      },
    }),
  },
});
console.log(JSON.stringify({ answer: await result.text, calls }));
