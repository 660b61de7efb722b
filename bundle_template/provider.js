// The provider plugin: exposes the models of this DSH to the daemon. It calls only `llm`, and reads the settings.

import { randomUUID } from 'node:crypto';
import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import { frame, hello, KIND } from './frames.js';
import { usesToolRole, withoutForeignReasoning, withToolRole } from './messages.js';
import { ProviderList } from './provider-list.js';
import { DEEPSEEK } from './provider-settings.js';
import { refuse, relay, STREAM_FAILED } from './relay.js';
import { relayBody } from './relay-body.js';
import { ProviderResponse, unwrapFetch } from './response.js';
import { connect, RETRY_MS, socketPathOf, UnsafeSocket } from './socket.js';

export const name = 'provider-bridge';
export const inject = ['llm'];

const FIRST_SPARES = 2;
const BOOT_MS = 10_000;
const RELIST_MS = 30_000;
const HEARTBEAT_MS = 2000;
const HEARTBEAT = frame(KIND.heartbeat, '{}');
const { version } = createRequire(import.meta.url)('./package.json');

/** @param {import('@deepseek-ai/cordis').Context} ctx @param {import('./socket.js').Config} [config] */
export function apply(ctx, config) {
  const link = new Link(ctx, socketPathOf(config));
  ctx.effect(() => unwrapFetch);
  ctx.effect(() => {
    link.start();
    return () => link.dispose();
  });
}

class Link {
  #boot = randomUUID();
  /** @type {Set<import('node:net').Socket>} */
  #sockets = new Set();
  /** @type {import('node:net').Socket | undefined} */
  #control;
  /** @type {NodeJS.Timeout | undefined} */
  #retrying;
  /** @type {NodeJS.Timeout[]} */
  #intervals = [];
  #usesToolRole = false;
  #disposed = false;
  #lastWarning = '';

  /** @param {import('@deepseek-ai/cordis').Context} ctx @param {string} socketPath */
  constructor(ctx, socketPath) {
    this.ctx = ctx;
    this.llm = ctx.llm;
    this.socketPath = socketPath;
    this.providers = new ProviderList(ctx, json => this.#control?.write(frame(KIND.providers, json)));
    // While DSH boots, `llm` is up before the settings and keys are read, and a call would run without them.
    const loader = /** @type {any} */ (ctx).get('loader');
    const timeout = sleep(BOOT_MS, undefined, { ref: false });
    const loaded = Promise.race([loader?.await(), timeout]).catch(() => {});
    this.booted = loaded.then(async () => {
      try {
        this.#usesToolRole = await usesToolRole(loader);
      } catch {
        this.#warn('Cannot load @deepseek-ai/dsh-llm to tell which DSH this is. Assuming one older than 0.1.7.');
      }
    });
  }

  start() {
    this.#connect();
    void this.booted.then(() => this.#disposed || this.providers.refresh());
  }

  #connect() {
    const control = this.#open('control', (kind, text) => {
      if (kind === KIND.hello) this.#attached(control);
      else if (kind === KIND.spareWanted) this.#openSpare();
      else if (kind === KIND.error) this.#warn(JSON.parse(text).error);
    });
    if (control) control.on('close', () => this.#retry());
    else this.#retry();
  }

  dispose() {
    this.#disposed = true;
    this.#disconnect();
  }

  /** @param {import('node:net').Socket | undefined} control */
  #attached(control) {
    this.#control = control;
    this.#lastWarning = '';
    for (let count = 0; count < FIRST_SPARES; count++) this.#openSpare();
    this.providers.announce();
    control?.write(HEARTBEAT);
    this.#intervals = [
      setInterval(() => this.providers.refresh(true), RELIST_MS).unref(),
      setInterval(() => control?.write(HEARTBEAT), HEARTBEAT_MS).unref(),
    ];
  }

  #retry() {
    this.#disconnect();
    if (!this.#disposed) this.#retrying = setTimeout(() => this.#connect(), RETRY_MS).unref();
  }

  #disconnect() {
    this.#control = undefined;
    for (const socket of this.#sockets) socket.destroy();
    for (const interval of this.#intervals) clearInterval(interval);
    clearTimeout(this.#retrying);
  }

  #openSpare() {
    /** @type {AbortController | undefined} */
    let call;
    const spare = this.#open('spare', (_kind, text) => {
      const request = JSON.parse(text);
      const current = new AbortController();
      call = current;
      void this.booted.then(async () => {
        if (!spare || current.signal.aborted) return;
        await this.#run(request, spare, current).catch(() => refuse(spare, STREAM_FAILED));
        if (call === current) call = undefined;
      });
    });
    spare?.on('close', () => call?.abort());
  }

  /** @param {any} request @param {import('node:net').Socket} socket @param {AbortController} controller */
  async #run({ revision, takesBody, ...request }, socket, controller) {
    if (!this.providers.isCurrent(request.provider, revision)) return refuse(socket, 'NATIVE_PROVIDER_CHANGED');
    const { isPiAi = false, connection } = this.providers.settingsOf(request.provider) ?? {};
    const isDeepSeek = request.provider === DEEPSEEK;
    if (isPiAi) request.messages = request.messages.map(withoutForeignReasoning);
    if (this.#usesToolRole) request.messages = request.messages.map(withToolRole);
    const call = { model: request.model, socket, controller };
    const { chunks, isWrapped } = this.#stream({ ...request, signal: controller.signal });
    // Another adapter, or a plugin that wraps the stream, may mean the reply to differ from what the provider sent.
    const mayTake = takesBody && (isPiAi || isDeepSeek) && !isWrapped;
    const response = new ProviderResponse({
      readBody: mayTake ? (body, copy) => relayBody(body, copy, call, connection?.streamIdleTimeoutMs) : undefined,
      needsCopy: isPiAi,
      missesErrorEvents: isDeepSeek && !this.#usesToolRole,
    });
    return response.watch(() => relay(chunks, call, response));
  }

  /** The newest listener is the innermost, so it sees the adapter's own stream. @param {any} options */
  #stream(options) {
    let adapters;
    const dispose = this.ctx.on('llm/stream', (_options, next) => (adapters = next()), { global: true });
    try {
      const chunks = this.llm.stream(options);
      return { chunks, isWrapped: chunks !== adapters };
    } finally {
      dispose();
    }
  }

  /**
   * Unreferenced, like every timer here, so that DSH can exit.
   * @param {'control' | 'spare'} role
   * @param {(kind: string, text: string) => void} onFrame
   */
  #open(role, onFrame) {
    try {
      const socket = connect(this.socketPath, '.up', onFrame).unref();
      this.#sockets.add(socket);
      socket.on('close', () => this.#sockets.delete(socket));
      socket.write(hello({ role, boot: this.#boot, software: `bundle ${version}, Node ${process.version}` }));
      return socket;
    } catch (error) {
      if (error instanceof UnsafeSocket) this.#warn(error.message);
    }
  }

  /** On standard error, because DSH's profiles show nothing of a plugin's logger. @param {string} message */
  #warn(message) {
    if (message !== this.#lastWarning) console.warn(`provider-bridge: ${message}`);
    this.#lastWarning = message;
  }
}
