// A DSH plugin whose providers do what real adapters do on a bad day.
// `scripted` reads its prompt as JSON: {unsendable}, {emit: event} or {listing: "hang" | "throw"}.
// Its answer is the request that it got.

export const inject = ['llm'];

export function apply(ctx) {
  let listing = 'work';
  const list = async provider => {
    if (provider === 'hanging' || (provider === 'flaky' && listing === 'hang')) await new Promise(() => {});
    if (provider === 'flaky' && listing === 'throw') throw new Error('sk-quoted-in-an-error');
    return [{ provider, id: 'm', name: 'M' }];
  };
  const adapter = {
    providerInfo: id => ({ id, name: id }),
    providerRetryPolicy: () => undefined,
    listModels: list,
    resolveModel: async (provider, id) => ({ provider, id, name: id }),
    prepareCall: async (provider, id) => ({ model: { provider, id, name: id }, stream: adapter.stream }),
    async *stream({ signal, ...request }) {
      const script = JSON.parse(request.messages.at(-1).content[0].text);
      if (script.unsendable) yield { type: 'finish', reason: { kind: 'stop' }, replayState: { response: 1n } };
      if (script.listing) {
        listing = script.listing;
        registration.replace(providers);
      }
      if (script.emit) ctx.emit(script.emit, 'SOME_KEY');
      yield { type: 'block-start', index: 0, blockType: 'text' };
      yield { type: 'block-end', index: 0, block: { type: 'text', text: JSON.stringify(request) } };
      yield { type: 'finish', reason: { kind: 'stop' }, replayState: { response: { id: 'r1' } } };
    },
  };
  const providers = ['scripted', 'flaky', 'hanging'];
  const registration = ctx.llm.registerAdapter(providers, adapter);
}
