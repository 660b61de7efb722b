import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ProviderResponse, unwrapFetch } from '../../bundle_template/response.js';

const CHAT = 'http://127.0.0.1/v1/chat/completions';
const taking = () => new ProviderResponse({ readBody: async () => ({ kind: 'stop' }) });

test('takes only the response of the call that it watches, and only while it runs', async () => {
  globalThis.fetch = async () => new Response('text');
  const [idle, calling] = [taking(), taking()];
  let late;
  const watching = idle.watch(async () => {
    late = new Promise(resolve => setTimeout(() => resolve(fetch(CHAT)), 10));
  });
  assert.equal(await (await fetch(CHAT)).text(), 'text');
  await calling.watch(() => assert.rejects(fetch(CHAT)));
  await watching;
  assert.equal(await (await late).text(), 'text');
  assert.deepEqual([idle.isTaken, calling.isTaken], [false, true]);
});

test("unloading restores fetch, but never removes another plugin's wrapper", async () => {
  const [first, newer] = [async () => {}, async () => {}];
  globalThis.fetch = first;
  for (let count = 0; count < 2; count++) await taking().watch(async () => {});
  assert.notEqual(fetch, first);
  unwrapFetch();
  assert.equal(fetch, first);

  await taking().watch(async () => {});
  globalThis.fetch = newer;
  unwrapFetch();
  assert.equal(fetch, newer);
});
