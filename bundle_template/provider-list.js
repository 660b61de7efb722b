// The providers of this DSH: each provider's models, and a revision that rises when its settings or key change.

import { setImmediate as nextTurn } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { ROUTE } from './native.js';
import { readProviderSettings } from './provider-settings.js';

const HANG_MS = 3000;
const MODELS_PER_TURN = 100;

/**
 * @typedef {object} ProviderInfo
 * @property {string} name
 * @property {object[]} models
 * @property {import('./provider-settings.js').ProviderSettings} [settings]
 * @property {'listing' | 'hangs' | 'throws'} [problem]
 * @property {Map<string, object>} described what is known of each model, which can be slow to ask for
 * @property {number} asked how many listings have begun
 * @property {number} answered the latest of them that the provider has answered
 */

export class ProviderList {
  /** @type {Map<string, ProviderInfo>} */
  #providers = new Map();
  /** Outlives the provider, so that a provider which comes back is a new revision. @type {Map<string, number>} */
  #revisions = new Map();
  #published = '';
  /** @type {NodeJS.Immediate | undefined} */
  #publishing;

  /** @param {import('@deepseek-ai/cordis').Context} ctx @param {(json: string) => void} send */
  constructor(ctx, send) {
    this.ctx = ctx;
    this.llm = ctx.llm;
    this.send = send;
    // These events belong to services that we do not inject, and whose types we therefore lack.
    const on = /** @type {(event: string, listener: (...values: any[]) => void) => void} */ (ctx.on.bind(ctx));
    on('llm/adapters-updated', () => this.refresh());
    // DSH 0.1.7 has only the second. Earlier releases send that one before the new values can be read.
    for (const event of ['settings/updated', 'settings/document-updated']) {
      on(event, namespace => queueMicrotask(() => this.#settingsChanged(namespace)));
    }
    // They name a variable, not a provider. `credentials/record-updated` is left out: OAuth refreshes fire it.
    for (const event of ['credentials/updated', 'credentials/reference-updated']) {
      on(event, () => this.#changed([...this.#providers.keys()]));
    }
  }

  /** @param {string} provider @param {number} revision */
  isCurrent(provider, revision) {
    return this.#providers.has(provider) && revision === this.#revision(provider);
  }

  /** @param {string} provider */
  settingsOf(provider) {
    return this.#providers.get(provider)?.settings;
  }

  /** Send the whole list to a daemon that has just connected. */
  announce() {
    this.#published = '';
    this.refresh();
  }

  /** @param {boolean} [onlyNewModels] keep what is known of the others */
  refresh(onlyNewModels) {
    const providers = this.llm.listProviders().filter(({ id }) => id !== ROUTE);
    for (const id of this.#providers.keys()) {
      if (providers.some(provider => provider.id === id)) continue;
      this.#providers.delete(id);
      this.#raiseRevision(id);
    }
    const allSettings = readProviderSettings(this.ctx);
    for (const { id, name } of providers) {
      const info = this.#providers.get(id) ?? newProviderInfo();
      const before = info.settings?.connection;
      info.settings = allSettings.get(id);
      if (before && !isDeepStrictEqual(before, info.settings?.connection)) this.#raiseRevision(id);
      this.#providers.set(id, Object.assign(info, { name }, onlyNewModels ? {} : { described: new Map() }));
      void this.#list(id, info);
    }
    this.#publishSoon();
  }

  /** Listings may overlap, and the newest that has been answered wins. @param {string} id @param {ProviderInfo} info */
  async #list(id, info) {
    const { described } = info;
    const listing = ++info.asked;
    /** @param {Partial<ProviderInfo>} outcome */
    const settle = outcome => {
      if (info.answered > listing) return;
      Object.assign(info, outcome);
      this.#publishSoon();
    };
    const timer = setTimeout(settle, HANG_MS, { problem: 'hangs' }).unref();
    try {
      await null; // let the event that brought us here reach the adapter first
      const listed = await this.llm.listModels(id);
      info.answered = Math.max(info.answered, listing);
      const models = [];
      for (let at = 0; at < listed.length && info.answered === listing; at += MODELS_PER_TURN) {
        if (at) await nextTurn(); // so that a long list holds up nothing in DSH
        timer.refresh();
        const some = listed.slice(at, at + MODELS_PER_TURN);
        models.push(...(await Promise.all(some.map(model => this.#describe(model, described)))));
      }
      settle({ models, problem: undefined });
    } catch {
      settle({ problem: 'throws' });
    }
    clearTimeout(timer);
  }

  /** @param {import('@deepseek-ai/dsh-llm').LlmModelInfo} model @param {ProviderInfo['described']} described */
  async #describe({ provider, id, name }, described) {
    if (!described.has(id)) {
      const details = await this.llm.resolveModelInfo(provider, id).catch(() => undefined);
      const { context, defaultMaxTokens, reasoning } = details ?? {};
      if (details) described.set(id, { contextWindow: context?.contextWindow, defaultMaxTokens, reasoning });
    }
    return { model: id, name, ...described.get(id) };
  }

  /** @param {string} namespace */
  #settingsChanged(namespace) {
    const entries = this.llm.listConfigurableProviders().filter(({ settingsNs }) => settingsNs === namespace);
    if (!entries.length) return;
    // `refresh` compares the settings that it can read. The others have to count as changed.
    const ids = entries.map(({ provider }) => provider).filter(id => this.#providers.has(id));
    this.#changed(ids.filter(id => !this.settingsOf(id)?.connection));
  }

  /** @param {string[]} providers */
  #changed(providers) {
    for (const id of providers) this.#raiseRevision(id);
    this.refresh();
  }

  /** @param {string} id */
  #raiseRevision(id) {
    this.#revisions.set(id, this.#revision(id) + 1);
  }

  /** @param {string} id */
  #revision(id) {
    return this.#revisions.get(id) ?? 0;
  }

  #publishSoon() {
    this.#publishing ??= setImmediate(() => {
      this.#publishing = undefined;
      const providers = [...this.#providers].map(([id, { name, models, problem, settings }]) => {
        return { id, name, revision: this.#revision(id), models, problem, builtin: settings?.isBuiltin };
      });
      const json = JSON.stringify({ providers });
      if (json !== this.#published) this.send(json);
      this.#published = json;
    });
  }
}

/** @returns {ProviderInfo} */
const newProviderInfo = () => ({
  name: '',
  models: [],
  problem: 'listing',
  described: new Map(),
  asked: 0,
  answered: 0,
});
