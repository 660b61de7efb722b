// Converts a Cordis host's request on the route `dsh-native` to the daemon's format.

export const ROUTE = 'dsh-native';

/** The request cannot be expressed in the daemon's format. */
export class UnsupportedRequest extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {string} provider @param {string} model */
export const nativeId = (provider, model) => `native:${encodeURIComponent(provider)}:${encodeURIComponent(model)}`;

/** @param {string} id */
export function parseNativeId(id) {
  const [, provider, model] = /^native:([^:]+):(.+)$/.exec(id) ?? [];
  try {
    return model ? { provider: decodeURIComponent(provider), model: decodeURIComponent(model) } : undefined;
  } catch {
    return undefined;
  }
}

/** @param {import('@deepseek-ai/dsh-llm').GenerateOptions} options */
export function requestJson(options) {
  try {
    return JSON.stringify(wireRequest(options));
  } catch (error) {
    if (error instanceof UnsupportedRequest) throw error;
    throw new UnsupportedRequest('INVALID_REQUEST', 'A message or a tool is not in the shape that DSH defines.');
  }
}

/** @param {import('@deepseek-ai/dsh-llm').GenerateOptions} options */
function wireRequest({ model, messages, system, tools, temperature, maxTokens, stop, reasoningEffort, purpose }) {
  const target = parseNativeId(model);
  if (!target) {
    throw new UnsupportedRequest('UNKNOWN_MODEL', `A model on ${ROUTE} is spelled native:<provider>:<model>.`);
  }
  return {
    ...target,
    messages: messages.flatMap(wireMessages),
    system,
    tools: tools?.map(({ name, description = '', parameters }) => ({ name, description, parameters })),
    temperature,
    maxTokens,
    stop,
    reasoningEffort,
    purpose: purpose === 'session-title' || purpose === 'compaction' ? purpose : undefined,
  };
}

/**
 * Takes the shapes of DSH both before and since 0.1.7. On the wire each tool result is a message of its own.
 * @param {any} message
 * @param {number} index
 * @returns {object[]}
 */
function wireMessages({ id, role, content, source = { kind: 'user' }, toolCallId, isError }, index) {
  id ??= `message-${index}`;
  if (role === 'tool') content = [{ type: 'tool-result', toolCallId, content, isError }];
  if (role === 'developer') {
    // The request's `tools` is always the whole current list, so the changes to it add nothing.
    content = content.filter((/** @type {any} */ { type }) => type !== 'tool-addition' && type !== 'tool-removal');
    role = 'system';
  }
  if (role === 'system' && !content.length) return [];
  /** @type {any[]} */
  const blocks = content.map(wireBlock);
  const others = blocks.filter(block => block.type !== 'tool-result');
  const results = blocks
    .filter(block => block.type === 'tool-result')
    .map(block => ({ id, role: 'user', content: [block], source: { kind: 'tool', callId: block.toolCallId } }));
  if (results.length && !others.length) return results;
  return [...results, { id, role, content: others, source: wireSource(role, source) }];
}

/** @param {string} role @param {any} source */
function wireSource(role, { kind, plugin, provider, model, replayState }) {
  if (role !== 'system' && kind === 'user') return { kind };
  if (role === 'system' || kind !== 'model') return { kind: 'plugin', plugin: plugin || kind };
  // The provider only honours its replay state when the source names it, and not this route.
  const origin = provider === ROUTE && parseNativeId(model);
  return origin ? { kind, ...origin, replayState } : { kind, provider, model };
}

/** @param {import('@deepseek-ai/dsh-llm').ContentBlock} block @returns {any} */
function wireBlock(block) {
  const { type } = block;
  if (type === 'text' || type === 'reasoning') return { type, text: block.text };
  if (type === 'tool-call') return { type, id: block.id, name: block.name, arguments: block.arguments };
  if (type === 'tool-result') {
    return { type, toolCallId: block.toolCallId, content: block.content.map(wireBlock), isError: block.isError };
  }
  throw new UnsupportedRequest('UNSUPPORTED_CONTENT', `${ROUTE} carries text and tool calls only. Remove the ${type}.`);
}
