// One call from the daemon, run on DSH's llm service. The daemon checks and normalizes the chunks.

import { once } from 'node:events';
import { getHeapStatistics } from 'node:v8';
import { frame, KIND } from './frames.js';

const BATCH_CHARACTERS = 64 * 1024;
const BACKLOG_BYTES = 1024 * 1024;
const CUT_OFF_BYTES = 2 * BACKLOG_BYTES;
const GROWTH_BYTES = 32 * 1024 * 1024;
const GROWTH_CHECK_MS = 20;

/** @typedef {import('@deepseek-ai/dsh-llm').StreamChunk} Chunk */

/**
 * @param {import('@deepseek-ai/dsh-llm').LlmRuntime | undefined} llm absent if the provider has changed since
 * @param {import('@deepseek-ai/dsh-llm').GenerateOptions} request
 * @param {import('node:net').Socket} socket
 * @param {AbortController} call
 */
export async function relay(llm, request, socket, call) {
  const batch = new Batch(socket);
  const reader = new Reader(socket);
  try {
    for await (const chunk of llm?.stream({ ...request, signal: call.signal }) ?? []) {
      if (call.signal.aborted || batch.hasEnded) return;
      if (chunk.type === 'finish') {
        batch.end(withoutErrorText(chunk));
      } else if (reader.isBehind && chunk.type.endsWith('-delta') && !(await reader.mayGoOn())) {
        batch.end(failure('READER_STALLED'));
        return call.abort();
      } else {
        batch.add(chunk);
      }
    }
    batch.end(failure(llm ? 'STREAM_CLOSED' : 'NATIVE_PROVIDER_CHANGED'));
  } catch {
    batch.end(failure('NATIVE_PROVIDER_STREAM_FAILED'));
  }
}

/** Chunks that are ready together leave in one frame, with neighbouring deltas joined. */
class Batch {
  #lines = '';
  /** @type {any} */
  #delta;
  #text = '';
  #isDue = false;
  hasEnded = false;

  /** @param {import('node:net').Socket} socket */
  constructor(socket) {
    this.socket = socket;
  }

  /** @param {any} chunk */
  add(chunk) {
    const text = chunk.type === 'tool-call-delta' ? chunk.argumentsDelta : chunk.text;
    const last = this.#delta;
    if (typeof text !== 'string') {
      this.#append(chunk);
    } else if (last && last.index === chunk.index && last.id === chunk.id && last.name === chunk.name) {
      this.#text += text;
    } else {
      this.#append();
      this.#delta = chunk;
      this.#text = text;
    }
    if (!this.#isDue) process.nextTick(this.#flush); // which waits until no promise is ready to run
    this.#isDue = true;
    if (this.#lines.length + this.#text.length > BATCH_CHARACTERS) this.#flush();
  }

  /** @param {object} finish */
  end(finish) {
    if (this.hasEnded) return;
    this.#append(finish); // throws if it is not JSON
    this.hasEnded = true;
    this.#flush();
  }

  /** @param {object} [chunk] */
  #append(chunk) {
    if (this.#delta) {
      const { type, index, id, name } = this.#delta;
      this.#lines += `${JSON.stringify({ type, index, id, name, text: this.#text })}\n`;
      this.#delta = undefined;
      this.#text = '';
    }
    if (chunk) this.#lines += `${JSON.stringify(chunk)}\n`;
  }

  #flush = () => {
    this.#append();
    if (this.#lines) this.socket.write(frame(KIND.chunks, this.#lines));
    this.#lines = '';
    this.#isDue = false;
  };
}

/**
 * Waiting for a slow reader holds most providers back. But some adapters keep reading theirs when we stop asking,
 * and pile up many times the text's size. So whenever memory has grown, whatever the adapter has ready is moved
 * to the socket's queue, where it is compact and can be counted.
 */
class Reader {
  #leastMemory = Infinity;
  #isEmptyingAdapter = false;

  /** @param {import('node:net').Socket} socket */
  constructor(socket) {
    this.socket = socket;
  }

  get isBehind() {
    return this.socket.writableLength > BACKLOG_BYTES;
  }

  async mayGoOn() {
    while (this.isBehind && !this.#isEmptyingAdapter && !this.socket.destroyed) {
      if (this.#memoryHasGrown()) {
        this.#isEmptyingAdapter = true;
        // Before any I/O, so that an adapter which does wait for us has nothing to give.
        process.nextTick(() => {
          this.#isEmptyingAdapter = false;
        });
      } else {
        await once(this.socket, 'drain', { signal: AbortSignal.timeout(GROWTH_CHECK_MS) }).catch(() => {});
      }
    }
    return !this.#isEmptyingAdapter || this.socket.writableLength <= CUT_OFF_BYTES;
  }

  #memoryHasGrown() {
    const { used_heap_size, external_memory } = getHeapStatistics();
    const memory = used_heap_size + external_memory;
    const hasGrown = memory - this.#leastMemory > GROWTH_BYTES;
    if (hasGrown || memory < this.#leastMemory) this.#leastMemory = memory;
    return hasGrown;
  }
}

/** @param {string} code @returns {object} */
const failure = code => ({ type: 'finish', reason: { kind: 'error', failure: { code } } });

/** A provider's message may quote a key, which only DSH could recognise. @param {Chunk & {type: 'finish'}} finish */
function withoutErrorText({ type, reason, replayState }) {
  if (!('failure' in reason)) return { type, reason: { kind: reason.kind }, replayState };
  const { code, status, providerRetryAfterMs, requestId, offloadImages } = /** @type {any} */ (reason.failure);
  const failure = { code, status, providerRetryAfterMs, requestId, offloadImages };
  return { type, reason: { kind: reason.kind, failure } };
}
