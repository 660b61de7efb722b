// DSH's adapters lose parts of a provider's error: its body if that has an unusual shape, its Retry-After, and before
// 0.1.7 an error event in DeepSeek's stream, after which `[DONE]` reads as a normal stop. So the plugin also looks at
// the HTTP response, which Node's `fetch` publishes on diagnostics channels. Only the daemon's calls are watched.

import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { MESSAGE_CHARACTERS, UNCLASSIFIED } from './failure.js';

const TAIL_BYTES = 8192;

/** @type {AsyncLocalStorage<ResponseTail>} */
const currentTail = new AsyncLocalStorage();
/** @type {WeakMap<object, ResponseTail | undefined>} */
const tailOfRequest = new WeakMap();

/** @type {[string, (message: any) => void][]} */
const SUBSCRIPTIONS = [
  ['undici:request:create', ({ request }) => tailOfRequest.set(request, currentTail.getStore()?.start())],
  ['undici:request:headers', ({ request, response }) => tailOfRequest.get(request)?.start(response)],
  ['undici:request:bodyChunkReceived', ({ request, chunk }) => tailOfRequest.get(request)?.add(chunk)],
];

/** Returns the function that stops watching. */
export function watchResponses() {
  for (const subscription of SUBSCRIPTIONS) subscribe(...subscription);
  return () => {
    for (const subscription of SUBSCRIPTIONS) unsubscribe(...subscription);
  };
}

/** @typedef {{statusCode: number, headers: Buffer[]}} Head the headers' names and values alternate */

export class ResponseTail {
  /** @type {Head | undefined} */
  #refusal;
  /** @type {Buffer[]} */
  #chunks = [];
  #bytes = 0;

  /** @param {boolean} missesErrorEvents whether the adapter does */
  constructor(missesErrorEvents) {
    this.missesErrorEvents = missesErrorEvents;
  }

  /** Keeps the end of the last response that `call` fetches. @param {() => Promise<void>} call */
  record(call) {
    return currentTail.run(this, call);
  }

  /** @param {Head} [head] */
  start(head) {
    this.#refusal = head && head.statusCode >= 400 ? head : undefined;
    this.#chunks = [];
    this.#bytes = 0;
    return this;
  }

  /** @param {Buffer} chunk */
  add(chunk) {
    if (!this.#refusal && !this.missesErrorEvents) return;
    this.#chunks.push(chunk);
    this.#bytes += chunk.length;
    while (this.#bytes - this.#chunks[0].length >= TAIL_BYTES) this.#bytes -= this.#chunks.shift()?.length ?? 0;
  }

  /** A finish's reason, with what the adapter left out of it. @param {any} reason */
  completed(reason) {
    const text = `${Buffer.concat(this.#chunks)}`;
    if (this.#refusal && reason.kind === 'error') {
      return { kind: 'error', failure: withResponse(reason.failure, this.#refusal, text) };
    }
    for (const [, data] of text.matchAll(/^data:(.*"error".*)$/gm)) {
      const error = parsed(data)?.error;
      if (error && Object.keys(error).length) {
        return { kind: 'error', failure: { code: UNCLASSIFIED, message: JSON.stringify({ error }) } };
      }
    }
    return reason;
  }
}

/** @param {any} failure @param {Head} head @param {string} text */
function withResponse(failure, { statusCode, headers }, text) {
  /** @type {Record<string, string>} */
  const retryHeaders = {};
  for (let at = 0; at < headers.length; at += 2) {
    const name = `${headers[at]}`.toLowerCase();
    if (name === 'retry-after' || name === 'retry-after-ms') retryHeaders[name] = `${headers[at + 1]}`;
  }
  const body = text.length <= MESSAGE_CHARACTERS && parsed(text);
  if (!body) return { ...failure, retryHeaders };
  // pi-ai takes a 400 for a context overflow if it could not read the body.
  const code = failure?.message?.endsWith('(no body)') ? UNCLASSIFIED : failure?.code;
  return { ...failure, code, message: JSON.stringify(body), status: statusCode, retryHeaders };
}

/** @param {string} text */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    // The adapter's own account of it stands.
  }
}
