// The provider's HTTP response to one of the daemon's calls. DSH's adapters lose parts of it, so the plugin wraps the
// global `fetch`. DSH's own requests pass through untouched.
//
// The adapters read Chat Completions strictly, and merge or drop what a server sends in another way, such as parallel
// tool calls that share an index. So that body is taken from them, and the daemon decodes it as on a direct route.
// Of an error they lose a body of an unusual shape and its Retry-After, which are put back into the failure.

import { AsyncLocalStorage } from 'node:async_hooks';
import { MESSAGE_CHARACTERS, parsed, UNCLASSIFIED } from './failure.js';
import { ReplayCopy } from './replay-copy.js';

const CHAT_COMPLETIONS = /\/chat\/completions(\?|$)/;
const TAIL_BYTES = 8192;
const TAKEN = new Error('provider-bridge reads this response.');

/** @type {AsyncLocalStorage<ProviderResponse | undefined>} */
const current = new AsyncLocalStorage();

/** @type {{wrapper: typeof fetch, original: typeof fetch} | undefined} */
let wrapped;

/**
 * Ours has to be the outermost wrapper, which the adapter calls itself. Another plugin's may queue requests, and then
 * send one in the async context of some other call.
 */
function wrapFetch() {
  const original = globalThis.fetch;
  if (original === wrapped?.wrapper) return;
  /** @type {typeof fetch} */
  const send = (input, init) => current.run(undefined, original, input, init);
  /** @type {typeof fetch} */
  const wrapper = (input, init) => {
    const response = globalThis.fetch === wrapper && current.getStore();
    return response ? response.fetch(send, input, init) : original(input, init);
  };
  wrapped = { wrapper, original };
  globalThis.fetch = wrapper;
}

export function unwrapFetch() {
  if (globalThis.fetch === wrapped?.wrapper) globalThis.fetch = wrapped.original;
}

/**
 * @typedef {object} Options
 * @property {(body: ReadableStream, copy?: ReplayCopy) => Promise<object>} [readBody] gives the finish's reason
 * @property {boolean} needsCopy whether the adapter must still read the body, to make its replay state
 * @property {boolean} missesErrorEvents whether the adapter takes an error event and `[DONE]` for a normal stop
 */

export class ProviderResponse {
  /** @type {Promise<object> | undefined} */
  #reading;
  /** @type {Response | undefined} */
  #refusal;
  #tail = Buffer.alloc(0);

  /** @param {Options} options */
  constructor(options) {
    this.options = options;
  }

  /** Once it is, the adapter's chunks are not the reply. */
  get isTaken() {
    return Boolean(this.#reading);
  }

  /** @param {() => Promise<void>} call whose last request is the one to the provider */
  async watch(call) {
    wrapFetch();
    await current.run(this, call);
    this.options.readBody = undefined; // the link's connection goes on to other calls
  }

  /** @param {typeof fetch} send @param {Parameters<typeof fetch>[0]} input @param {RequestInit} [init] */
  async fetch(send, input, init) {
    const { readBody, needsCopy, missesErrorEvents } = this.options;
    const mayTake = readBody && !this.isTaken && CHAT_COMPLETIONS.test(`${input}`);
    this.#refusal = undefined;
    this.#tail = Buffer.alloc(0);
    const response = await send(input, mayTake ? { ...init, signal: this.#untilTaken(init?.signal) } : init);
    const { body, ok, status, headers } = response;
    if (body && ok && mayTake) {
      const copy = needsCopy ? new ReplayCopy() : undefined;
      this.#reading = readBody(body, copy).finally(() => copy?.close());
      if (!copy) throw TAKEN;
      return new Response(copy.body, { status, headers });
    }
    if (status >= 400) this.#refusal = response;
    if (!body || !(this.#refusal || missesErrorEvents)) return response;
    return new Response(body.pipeThrough(this.#keepingTail()), { status, headers });
  }

  /** The finish's reason, given the adapter's. @param {any} stated */
  async reason(stated) {
    if (this.#reading) {
      const own = await this.#reading;
      // pi-ai compares the usage with the context window, because some servers cut a prompt without a word.
      return stated.failure?.code === 'CONTEXT_WINDOW_EXCEEDED' ? stated : own;
    }
    const text = `${this.#tail}`;
    if (this.#refusal && stated.kind === 'error') {
      return { kind: 'error', failure: withResponse(stated.failure, this.#refusal, text) };
    }
    for (const [, data] of text.matchAll(/^data:(.*"error".*)$/gm)) {
      const error = parsed(data)?.error;
      if (error && Object.keys(error).length) {
        return { kind: 'error', failure: { code: UNCLASSIFIED, message: JSON.stringify({ error }) } };
      }
    }
    return stated;
  }

  /** An adapter aborts its request when it ends, which may be long before the body does. @param {any} signal */
  #untilTaken(signal) {
    const request = new AbortController();
    signal?.throwIfAborted();
    signal?.addEventListener('abort', () => this.isTaken || request.abort(signal.reason));
    return request.signal;
  }

  #keepingTail() {
    return new TransformStream({
      transform: (bytes, stream) => {
        this.#tail = Buffer.concat([this.#tail, bytes]).subarray(-TAIL_BYTES);
        stream.enqueue(bytes);
      },
    });
  }
}

/** @param {any} failure @param {Response} response @param {string} text */
function withResponse(failure, { status, headers }, text) {
  const retryHeaders = Object.fromEntries([...headers].filter(([name]) => /^retry-after(-ms)?$/.test(name)));
  const body = text.length <= MESSAGE_CHARACTERS && parsed(text);
  if (!body) return { ...failure, retryHeaders };
  // pi-ai takes a 400 for a context overflow if it could not read the body.
  const code = failure?.message?.endsWith('(no body)') ? UNCLASSIFIED : failure?.code;
  return { ...failure, code, message: JSON.stringify(body), status, retryHeaders };
}
