// Stands in for DSH 0.1.7, which cannot be installed, on top of an older llm service. Load it before the bundle.
// The shapes are those of dsh-llm and dsh-settings 0.1.7-rc.2. Each provider answers with the messages that it got.
// The event `test/configure` sets one provider's settings.

export const inject = ['llm'];

export function apply(ctx) {
  ctx.get('loader').import = async () => ({
    createToolResultMessage: ({ callId, content }) => ({ role: 'tool', toolCallId: callId, content }),
  });

  const piAi = { openai: {}, gateway: { baseURL: 'http://127.0.0.1:9/v1' } };
  const sections = { 'llm-pi-ai': { providers: piAi }, 'llm-deepseek': {} };
  const variables = {};
  ctx.provide('launchEnvironment', { get: name => variables[name] && { value: variables[name] } });
  ctx.provide('settings', {
    describe: () => Object.entries(structuredClone(sections)).map(([ns, value]) => ({ ns, value })),
  });
  ctx.on('test/configure', ({ provider, settings, environment }) => {
    Object.assign(variables, environment);
    if (provider in piAi) piAi[provider] = settings;
    else sections['llm-deepseek'] = settings;
    ctx.emit('settings/document-updated', provider in piAi ? 'llm-pi-ai' : 'llm-deepseek', 1);
  });

  const entries = Object.keys(piAi).map(provider => {
    return {
      provider,
      settingsNs: 'llm-pi-ai',
      settingsPath: ['providers', provider],
      declared: provider !== 'openai',
    };
  });
  entries.push({ provider: 'deepseek-official', settingsNs: 'llm-deepseek', settingsPath: [] });
  ctx.llm.registerConfigurableProviders(entries.map(entry => ({ ...entry, displayName: entry.provider })));
  ctx.llm.registerAdapter(
    entries.map(({ provider }) => provider),
    {
      providerInfo: id => ({ id, name: id }),
      providerRetryPolicy: () => undefined,
      listModels: async provider => [{ provider, id: 'm', name: 'M' }],
      resolveModel: async (provider, id) => ({ provider, id, name: id }),
      async *stream({ system, messages }) {
        yield { type: 'block-end', index: 0, block: { type: 'text', text: JSON.stringify({ system, messages }) } };
        yield { type: 'finish', reason: { kind: 'stop' } };
      },
    },
  );

  // The older service expects a source on every message, so requests for `dsh-native` go straight to its adapter.
  ctx.on('llm/stream', (options, next) => {
    return options.provider === 'dsh-native' ? ctx.llm.adapters.get('dsh-native').adapter.stream(options) : next();
  });
}
