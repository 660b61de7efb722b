// Sends the daemon the body of a Chat Completions response, as fast as the daemon reads it.

import { once } from 'node:events';
import { ChatEvents } from './chat-events.js';
import { frame, KIND } from './frames.js';

const DEFAULT_IDLE_MS = 300_000; // that of both adapters
const LINGER_MS = 1000;
const EVENT_CHARACTERS = 16 * 1024 * 1024;

/**
 * Gives the finish's reason. `stop` says only that the body is whole, and the daemon judges the reply.
 * @param {ReadableStream<Uint8Array>} body
 * @param {import('./replay-copy.js').ReplayCopy | undefined} copy for the adapter
 * @param {import('./relay.js').Call} call
 * @param {any} idleMs the adapter's setting, which it can no longer enforce itself
 */
export async function relayBody(body, copy, { model, socket, controller: { signal } }, idleMs = DEFAULT_IDLE_MS) {
  const reader = body.getReader();
  const events = new ChatEvents(model);
  /** @type {string | undefined} */
  let code;
  /** @param {string} cause */
  const fail = cause => {
    code ??= cause;
    cancel(reader);
  };
  /** @param {string} text */
  const send = text => {
    copy?.add(text);
    return socket.write(frame(KIND.body, text));
  };
  const idle = setTimeout(() => (socket.writableNeedDrain ? idle.refresh() : fail('TIMEOUT')), idleMs).unref();
  signal.addEventListener('abort', () => fail('ABORTED'));
  try {
    signal.throwIfAborted();
    while (!events.isDone) {
      const { value } = await reader.read();
      if (!value) break;
      const text = events.feed(value);
      if (events.unfinished > EVENT_CHARACTERS) fail('EVENT_TOO_LARGE');
      if (text && !send(text)) await once(socket, 'drain', { signal });
      idle.refresh();
    }
  } catch {
    fail('TRANSPORT');
  }
  clearTimeout(idle);
  if (code) return { kind: 'error', failure: { code } };
  if (events.isDone) void linger(reader);
  else send(events.end());
  return { kind: 'stop' };
}

/** The connection can be used again only if the body is read to its end. @param {ReadableStreamDefaultReader} reader */
async function linger(reader) {
  const timer = setTimeout(cancel, LINGER_MS, reader).unref();
  const last = await reader.read().catch(() => undefined);
  clearTimeout(timer);
  if (!last?.done) cancel(reader);
}

/** @param {ReadableStreamDefaultReader} reader */
const cancel = reader => void reader.cancel().catch(() => {}); // it rejects if the connection has already failed
