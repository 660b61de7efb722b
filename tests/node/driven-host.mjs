// The llm service of the working directory's node_modules, with plugins. Answers one JSON line for each on stdin.
//   node driven-host.mjs SOCKET PLUGIN_FILE...

import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';

const [socketPath, ...plugins] = process.argv.slice(2);
const load = name => import(createRequire(`${process.cwd()}/`).resolve(`@deepseek-ai/${name}`));
const ctx = new (await load('cordis')).Context();
await ctx.plugin((await load('dsh-llm')).default);
ctx.provide('loader', { await() {}, import: name => load(name.split('/')[1]) });
for (const file of plugins) await ctx.plugin(await import(file), { socketPath });

let updates = 0;
ctx.on('llm/adapters-updated', () => updates++);

const commands = {
  updates: () => updates,
  emit: ({ event, value }) => ctx.emit(event, value) ?? null,
  models: () => ctx.llm.listModels('dsh-native'),
  resolve: ({ model }) => ctx.llm.resolveModelInfo('dsh-native', model),
  /** The milliseconds that a call takes, averaged. */
  async time({ calls, ...options }) {
    const began = performance.now();
    for (let count = 0; count < calls; count++) {
      const last = (await commands.stream(options)).at(-1);
      if (last.reason.failure) throw new Error(last.reason.failure.message);
    }
    return (performance.now() - began) / calls;
  },
  async stream({ abortAfter, ...options }) {
    const chunks = [];
    const call = new AbortController();
    for await (const chunk of ctx.llm.stream({ provider: 'dsh-native', ...options, signal: call.signal })) {
      if (chunks.push(chunk) === abortAfter) call.abort();
    }
    return chunks;
  },
};
for await (const line of createInterface({ input: process.stdin })) {
  const { command, ...fields } = JSON.parse(line);
  console.log(JSON.stringify(await commands[command](fields)));
}
