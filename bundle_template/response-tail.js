// Before 0.1.7, DSH's DeepSeek adapter skips an error event in the provider's stream and takes the `[DONE]` after it
// for a normal stop. Its chunks show no trace of the error, so the plugin looks for it at the end of the HTTP response,
// which Node's `fetch` publishes on a diagnostics channel. Only the responses to the daemon's calls are kept.

import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';

const TAIL_BYTES = 8192;

/** @type {AsyncLocalStorage<ResponseTail>} */
const currentTail = new AsyncLocalStorage();
/** @type {WeakMap<object, ResponseTail | undefined>} */
const tailOfRequest = new WeakMap();

/** @type {[string, (message: any) => void][]} */
const SUBSCRIPTIONS = [
  ['undici:request:create', ({ request }) => tailOfRequest.set(request, currentTail.getStore()?.clear())],
  ['undici:request:bodyChunkReceived', ({ request, chunk }) => tailOfRequest.get(request)?.add(chunk)],
];

/** Returns the function that stops watching. */
export function watchResponses() {
  for (const subscription of SUBSCRIPTIONS) subscribe(...subscription);
  return () => {
    for (const subscription of SUBSCRIPTIONS) unsubscribe(...subscription);
  };
}

export class ResponseTail {
  /** @type {Buffer[]} */
  #chunks = [];
  #bytes = 0;

  /** Keeps the end of the last response that `call` fetches. @param {() => Promise<void>} call */
  record(call) {
    return currentTail.run(this, call);
  }

  clear() {
    this.#chunks = [];
    this.#bytes = 0;
    return this;
  }

  /** @param {Buffer} chunk */
  add(chunk) {
    this.#chunks.push(chunk);
    this.#bytes += chunk.length;
    while (this.#bytes - this.#chunks[0].length >= TAIL_BYTES) this.#bytes -= this.#chunks.shift()?.length ?? 0;
  }

  /** The JSON of the stream's error event, if it had one. */
  errorEvent() {
    for (const [, data] of `${Buffer.concat(this.#chunks)}`.matchAll(/^data:(.*"error".*)$/gm)) {
      try {
        const { error } = JSON.parse(data);
        if (error && Object.keys(error).length) return JSON.stringify({ error });
      } catch {
        // The adapter reports an event that is not JSON.
      }
    }
  }
}
