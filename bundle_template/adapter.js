// The client adapter: gives a Cordis host the daemon's models as the route `dsh-native`.

import { on } from 'node:events';
import { frame, hello, KIND } from './frames.js';
import { LiveCatalog } from './live-catalog.js';
import { nativeId, ROUTE, requestJson, UnsupportedRequest } from './native.js';
import { connect, socketPathOf, UnsafeSocket } from './socket.js';

export const name = 'provider-bridge-adapter';
export const inject = ['llm'];

/** The daemon's refusals that DSH can act on, by the codes that it knows. @type {Record<string, string>} */
const DSH_CODES = {
  NO_CAPACITY: 'RATE_LIMIT',
  DSH_UNAVAILABLE: 'TRANSPORT',
  REQUEST_TOO_LARGE: 'CONTEXT_WINDOW_EXCEEDED',
};

/** @typedef {import('@deepseek-ai/dsh-llm').GenerateOptions} Options */

/** @param {import('@deepseek-ai/cordis').Context} ctx @param {import('./socket.js').Config} [config] */
export function apply(ctx, config) {
  const socketPath = socketPathOf(config);
  // Registering the same route again is how a host hears that its models changed.
  const catalog = new LiveCatalog(socketPath, () => registration.replace([ROUTE]));
  const adapter = {
    providerInfo: () => ({ id: ROUTE, name: 'provider-bridge' }),
    providerRetryPolicy: () => undefined,
    listModels: async () => [...(await catalog.models()).values()].map(describe),
    /** @param {string} provider @param {string} id */
    async resolveModel(provider, id) {
      const model = (await catalog.models()).get(id) ?? catalog.lastKnown.get(id);
      return model ? describe(model) : { provider, id, name: id }; // the call itself will say what is wrong
    },
    /** @param {string} provider @param {string} id */
    prepareCall: async (provider, id) => ({ model: await adapter.resolveModel(provider, id), stream: adapter.stream }),
    /** @param {Options} options */
    stream: options => generate(socketPath, options),
  };
  const registration = ctx.llm.registerAdapter([ROUTE], adapter);
  ctx.effect(() => {
    void catalog.models();
    return () => catalog.dispose();
  });
}

/** @param {import('./live-catalog.js').Model} model */
function describe({ providerId, model, name, providerName, contextWindow, defaultMaxTokens, reasoning }) {
  return {
    provider: ROUTE,
    id: nativeId(providerId, model),
    name: `${name} (${providerName})`,
    inputModalities: /** @type {const} */ (['text']),
    context: contextWindow ? { contextWindow } : undefined,
    defaultMaxTokens,
    reasoning,
  };
}

/** @param {string} socketPath @param {Options} options @returns {AsyncGenerator<any>} */
async function* generate(socketPath, options) {
  const { signal } = options;
  /** @type {import('node:net').Socket | undefined} */
  let socket;
  const cancel = () => socket?.destroy();
  /** @type {object} */
  let failure = { code: 'TRANSPORT', message: `No daemon answers on ${socketPath}. Run: provider-bridge doctor` };
  try {
    signal?.throwIfAborted();
    signal?.addEventListener('abort', cancel);
    const request = frame(KIND.generate, requestJson(options));
    socket = connect(socketPath, '', (kind, text) => socket?.emit('frame', kind, text));
    socket.write(hello());
    socket.write(request);
    // `on` pauses the socket while the host is behind.
    for await (const [kind, text] of on(socket, 'frame', { close: ['close'], highWaterMark: 4 })) {
      if (kind === KIND.error) {
        failure = refusal(JSON.parse(text));
        break;
      }
      for (const line of kind === KIND.chunks ? text.trimEnd().split('\n') : []) {
        const chunk = JSON.parse(line);
        yield chunk;
        if (chunk.type === 'finish') return;
        signal?.throwIfAborted();
      }
    }
  } catch (error) {
    if (error instanceof UnsupportedRequest) failure = { code: error.code, message: error.message };
    if (error instanceof UnsafeSocket) failure = { code: 'UNSAFE_SOCKET', message: error.message };
  } finally {
    signal?.removeEventListener('abort', cancel);
    cancel();
  }
  if (signal?.aborted) failure = { code: 'ABORTED', message: 'The call was cancelled.' };
  yield { type: 'finish', reason: { kind: signal?.aborted ? 'aborted' : 'error', failure } };
}

/** @param {{error: string, code: string, status: number, retryAfter?: number}} refused */
function refusal({ error, code, status, retryAfter }) {
  const delay = retryAfter ? { providerRetryAfterMs: retryAfter * 1000 } : {};
  return { message: error, code: DSH_CODES[code] ?? (retryAfter ? 'TRANSPORT' : code), status, ...delay };
}
