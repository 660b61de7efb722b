// Usage: node node_sdks.mjs SDK MODEL PROMPT [SOCKET]. Prints each API's whole and streamed answer, as JSON.
// With no socket, the SDKs take their address and key from the environment, as under `run`.
import { Agent, fetch } from 'undici';

const [sdk, model, prompt, socketPath] = process.argv.slice(2);
const messages = [{ role: 'user', content: prompt }];

function connection(baseURL) {
  if (!socketPath) return {};
  const dispatcher = new Agent({ connect: { socketPath } });
  return { baseURL, apiKey: 'unused', fetch: (url, init) => fetch(url, { ...init, dispatcher }) };
}

const sdks = {
  async openai() {
    const { OpenAI } = await import('openai');
    const { chat, responses } = new OpenAI({ ...connection('http://localhost/v1'), maxRetries: 0 });
    const completion = { model, messages, max_completion_tokens: 30 };
    const response = { model, input: prompt, max_output_tokens: 30 };
    const textOf = ({ output }) => output[0].content[0].text;
    return {
      chat: [
        (await chat.completions.create(completion)).choices[0].message.content,
        await chat.completions.stream(completion).finalContent(),
      ],
      responses: [textOf(await responses.create(response)), textOf(await responses.stream(response).finalResponse())],
    };
  },

  async anthropic() {
    const { Anthropic } = await import('@anthropic-ai/sdk');
    const client = new Anthropic({ ...connection('http://localhost'), maxRetries: 0 });
    const request = { model, messages, max_tokens: 30 };
    const whole = await client.messages.create(request);
    return { messages: [whole.content[0].text, await client.messages.stream(request).finalText()] };
  },

  async vercel() {
    const { generateText, streamText } = await import('ai');
    const openai = (await import('@ai-sdk/openai')).createOpenAI(connection('http://localhost/v1'));
    const anthropic = (await import('@ai-sdk/anthropic')).createAnthropic(connection('http://localhost/v1'));
    const answers = {};
    for (const [api, provider] of Object.entries({ chat: openai.chat, responses: openai, messages: anthropic })) {
      const request = { model: provider(model), prompt, maxOutputTokens: 30, maxRetries: 0 };
      answers[api] = [(await generateText(request)).text, await streamText(request).text];
    }
    return answers;
  },
};

console.log(JSON.stringify(await sdks[sdk]()));
