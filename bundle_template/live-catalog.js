// The daemon's catalog, kept current over one connection so that no call has to fetch it.

import { frame, hello, KIND } from './frames.js';
import { nativeId } from './native.js';
import { connect, RETRY_MS } from './socket.js';

const ANSWER_MS = 2000;

/**
 * @typedef {{providerId: string, model: string, name: string, providerName: string, contextWindow?: number,
 *   defaultMaxTokens?: number, reasoning?: import('@deepseek-ai/dsh-llm').LlmModelReasoningInfo}} Model
 */

export class LiveCatalog {
  /** @type {Map<string, Model>} */
  #models = new Map();
  /** The last models that there were, for the time that the daemon is down. @type {Map<string, Model>} */
  lastKnown = new Map();
  #json = '[]';
  /** Settles once the current connection has answered or failed. @type {Promise<void> | undefined} */
  #answered;
  /** @type {import('node:net').Socket | undefined} */
  #socket;
  /** @type {NodeJS.Timeout | undefined} */
  #retry;
  #disposed = false;

  /** @param {string} socketPath @param {() => void} onChange */
  constructor(socketPath, onChange) {
    this.socketPath = socketPath;
    this.onChange = onChange;
  }

  /** By native id. Empty while the daemon is down or disabled. */
  async models() {
    if (!this.#socket && !this.#disposed) this.#answered = new Promise(resolve => this.#watch(resolve));
    await this.#answered;
    return this.#models;
  }

  dispose() {
    this.#disposed = true;
    clearTimeout(this.#retry);
    this.#socket?.destroy();
  }

  /** @param {() => void} resolve */
  #watch(resolve) {
    const timeout = setTimeout(resolve, ANSWER_MS); // also keeps the process alive until there is an answer
    /** @param {Model[]} models */
    const take = models => {
      clearTimeout(timeout);
      resolve();
      this.#update(models);
    };
    const lost = () => {
      this.#socket = undefined;
      take([]);
      clearTimeout(this.#retry);
      if (!this.#disposed) this.#retry = setTimeout(() => this.models(), RETRY_MS).unref();
    };
    try {
      this.#socket = connect(this.socketPath, '', (kind, text) => {
        if (kind === KIND.catalog) take(JSON.parse(text).models);
        else if (kind === KIND.error) this.#socket?.destroy();
      });
      this.#socket.unref().on('close', lost);
      this.#socket.write(Buffer.concat([hello(), frame(KIND.catalog, '{"watch":true}')]));
    } catch {
      lost();
    }
  }

  /** @param {Model[]} models */
  #update(models) {
    const json = JSON.stringify(models);
    if (json === this.#json || this.#disposed) return;
    this.#json = json;
    this.#models = new Map(models.map(model => [nativeId(model.providerId, model.model), model]));
    if (models.length) this.lastKnown = this.#models;
    this.onChange();
  }
}
