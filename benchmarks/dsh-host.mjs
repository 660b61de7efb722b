// DSH's own llm service and DeepSeek adapter, serving the model deepseek-official/m in one of two ways.
//   node dsh-host.mjs baseline SOCKET URL   behind the thinnest HTTP server, which checks nothing
//   node dsh-host.mjs plugin SOCKET URL     through our provider plugin
// Any plugin that serves calls from inside DSH costs at least the baseline.

import { once } from 'node:events';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import { json } from 'node:stream/consumers';

const [mode, socketPath, baseURL] = process.argv.slice(2);
const { resolve } = createRequire(new URL('../tests/node/dsh/', import.meta.url));
const load = name => import(resolve(`@deepseek-ai/${name}`));

const ctx = new (await load('cordis')).Context();
await ctx.plugin((await load('dsh-llm')).default);
await ctx.plugin(await load('dsh-llm-deepseek'), { apiKeyEnv: 'BENCH_KEY', baseURL, models: [{ id: 'm' }] });

if (mode === 'plugin') {
  ctx.provide('loader', { await: async () => {}, import: name => import(resolve(name)) }); // as DSH has
  await ctx.plugin(await import('../bundle_template/provider.js'), { socketPath });
  process.stdin.resume(); // the plugin alone keeps no process alive
} else {
  createServer(async (request, response) => {
    const body = await json(request);
    if (request.url === '/catalog') return response.end(JSON.stringify(await ctx.llm.listModels('deepseek-official')));
    for await (const chunk of ctx.llm.stream({ ...body, signal: new AbortController().signal })) {
      if (!response.write(`${JSON.stringify(chunk)}\n`)) await once(response, 'drain');
    }
    response.end();
  }).listen(socketPath);
}
