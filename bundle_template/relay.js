// Sends the daemon the chunks of one call. The daemon checks and normalizes them.

import { maskedFailure } from './failure.js';
import { frame, KIND } from './frames.js';

/** @typedef {{model: string, socket: import('node:net').Socket, controller: AbortController}} Call */

export const STREAM_FAILED = 'NATIVE_PROVIDER_STREAM_FAILED';
const BATCH_CHARACTERS = 64 * 1024;
// The daemon keeps a slow reader's backlog, so chunks queue here only when it is past its own limits. Waiting would
// not bound DSH's memory, because some adapters keep reading the provider whether or not they are asked for more.
const BACKLOG_BYTES = 4 * 1024 * 1024;

/**
 * @param {AsyncIterable<import('@deepseek-ai/dsh-llm').StreamChunk>} chunks
 * @param {Call} call
 * @param {import('./response.js').ProviderResponse} response
 */
export async function relay(chunks, { model, socket, controller }, response) {
  const batch = new Batch(socket);
  try {
    for await (const chunk of chunks) {
      if (controller.signal.aborted || batch.hasEnded) return;
      if (chunk.type === 'finish') {
        batch.end(masked({ ...chunk, reason: await response.reason(chunk.reason) }, model));
      } else if (response.isTaken) {
        // The daemon gets the same from the body.
      } else if (socket.writableLength > BACKLOG_BYTES && chunk.type.endsWith('-delta')) {
        return fail('READER_STALLED');
      } else {
        batch.add(chunk);
      }
    }
    fail('STREAM_CLOSED');
  } catch {
    fail(STREAM_FAILED);
  }

  /** @param {string} code */
  function fail(code) {
    if (batch.hasEnded) return;
    controller.abort();
    batch.end(failure(code));
  }
}

/** End a call that has sent nothing. @param {import('node:net').Socket} socket @param {string} code */
export const refuse = (socket, code) => new Batch(socket).end(failure(code));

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

/** @param {string} code */
const failure = code => ({ type: 'finish', reason: { kind: 'error', failure: { code } } });

/** @param {any} finish @param {string} model */
function masked({ type, reason: { kind, failure }, replayState }, model) {
  return { type, reason: { kind, failure: failure && maskedFailure(failure, model) }, replayState };
}
