// A Cordis host made of the fewest rows that answer chat, with one tool. Prints the agent's last message.
//   node bare-host.mjs ADAPTER_URL SOCKET MODEL TASK

import { Context } from '@deepseek-ai/cordis';
import Loader from '@deepseek-ai/cordis-plugin-loader';
import { createUserMessage } from '@deepseek-ai/dsh-llm';
import { defineTool } from '@deepseek-ai/dsh-tools';

const [adapter, socketPath, model, task] = process.argv.slice(2);
const engine = {
  llm: {},
  session: {},
  'session-projection': {},
  'system-prompt': {},
  tools: {},
  agent: {},
  'agent-loop': { agents: [] },
  'session-persistence-jsonl': { root: `${process.env.DSH_HOME}/sessions` },
};

const ctx = new Context();
await ctx.plugin(Loader, { baseUrl: import.meta.url });
for (const [row, config] of Object.entries(engine))
  await ctx.loader.create({ name: `@deepseek-ai/dsh-${row}`, config });
await ctx.loader.create({ name: adapter, config: { socketPath } });
await ctx.loader.await();

ctx.tools.register(
  defineTool({
    name: 'find_bin',
    description: 'Finds a bin.',
    parameters: { bin: { type: 'number', required: true } },
    output: { schema: { type: 'string' }, render: (_arguments, text) => [{ type: 'text', text }] },
    execute: async ({ bin }) => `bin ${bin} is on shelf 3`,
  }),
);
const { agent } = await ctx.agents.create({
  sessionId: 'session-1',
  meta: { cwd: process.cwd() },
  agentOptions: { provider: 'dsh-native', model },
});
agent.followup(createUserMessage({ content: [{ type: 'text', text: task }], source: { kind: 'user' } }));
await agent.whenIdle();
const last = agent.session.events.findLast(event => event.type === 'assistant/message');
console.log(last?.data.message.content[0].text ?? JSON.stringify(agent.session.events.at(-1)));
